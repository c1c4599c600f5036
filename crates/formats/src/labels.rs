//! Labels from tables of numbers.

use lazygnn_graph::{Labels, NodeId};

use crate::error::{Origin, Result};
use crate::limits;
use crate::number::Number;
use crate::numpy::Array;
use crate::parts::check_rows;

pub fn from_array(array: &Array, nodes: usize) -> Result<Labels> {
    check_rows(array.origin(), array.rows, nodes)?;
    from_table(array.origin(), &array.to_vec()?, array.columns)
}

/// One column holds classes, and several hold a 0 or 1 for each class. NaN or a negative number marks no label.
pub fn from_table(origin: &Origin, values: &[f64], width: usize) -> Result<Labels> {
    let (most, expected) = if width == 1 { (limits::CLASSES as i64 - 1, "a class") } else { (1, "a flag") };
    let fits = |value: f64| Number::Float(value).whole().is_some_and(|value| value <= most);
    if let Some(place) = values.iter().position(|&value| value >= 0.0 && !fits(value)) {
        let (node, value) = (place / width, values[place]);
        return Err(origin.invalid(format!("node {node} has label {value}, which is not {expected} from 0 to {most}")));
    }
    if width == 1 {
        return single(origin, values.iter().map(|&value| (value >= 0.0).then_some(value as usize)));
    }
    let mut labels = empty_multi(origin, values.len() / width, width)?;
    for (row, node) in values.chunks(width).zip(0..).filter(|(row, _)| row.iter().all(|&flag| flag >= 0.0)) {
        labels.set(NodeId(node), (0..width).filter(|&class| row[class] == 1.0));
    }
    let any_known = (0..labels.nodes() as u32).any(|node| labels.is_known(NodeId(node)));
    if any_known { Ok(labels) } else { Err(origin.invalid("labels no node: every row has a missing value")) }
}

/// From each node's class, if it has one.
pub fn single(origin: &Origin, classes: impl ExactSizeIterator<Item = Option<usize>> + Clone) -> Result<Labels> {
    let highest = classes.clone().flatten().max().ok_or_else(|| origin.invalid("labels no node"))?;
    check_classes(origin, highest.saturating_add(1))?;
    let mut labels = Labels::single(classes.len(), highest + 1);
    for (class, node) in classes.zip(0..) {
        if let Some(class) = class {
            labels.set(NodeId(node), [class]);
        }
    }
    Ok(labels)
}

pub fn empty_multi(origin: &Origin, nodes: usize, classes: usize) -> Result<Labels> {
    check_classes(origin, classes)?;
    origin.check_memory::<u32>(nodes, classes.div_ceil(32))?;
    Ok(Labels::multi(nodes, classes))
}

pub fn check_classes(origin: &Origin, classes: usize) -> Result<()> {
    if !(1..=limits::CLASSES).contains(&classes) {
        return Err(origin.invalid(format!("has {classes} classes, and there must be 1 to {}", limits::CLASSES)));
    }
    Ok(())
}
