//! GraphSAINT's `class_map.json`, parsed straight into labels.

use std::fmt;
use std::path::Path;

use lazygnn_graph::{Labels, NodeId};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};

use crate::error::{Origin, Result};
use crate::number::Number;
use crate::{labels, text};

/// The labels, and any remarks on them. A node that is absent or `null` has no label.
pub fn read(path: &Path, nodes: usize) -> Result<(Labels, Vec<String>)> {
    let origin = Origin::of(path);
    let classes = match text::read_json(path, ClassMap { origin: &origin, nodes })? {
        Found::Multi(labels) => return Ok((labels, Vec::new())),
        Found::Single(classes) => classes,
        Found::Nothing => Vec::new(),
    };
    let lowest = classes.iter().flatten().min().copied().unwrap_or(0);
    let labels =
        labels::single(&origin, classes.iter().map(|class| class.map(|class| class.abs_diff(lowest) as usize)))?;
    let note = format!("The file's classes start at {lowest}, and are numbered from 0 here.");
    Ok((labels, (lowest != 0).then_some(note).into_iter().collect()))
}

enum Found {
    Nothing,
    Single(Vec<Option<i32>>),
    Multi(Labels),
}

struct ClassMap<'a> {
    origin: &'a Origin,
    nodes: usize,
}

impl ClassMap<'_> {
    /// The first label decides the kind of them all.
    fn record(&self, found: &mut Found, node: NodeId, label: Label) -> Result<(), String> {
        if let Found::Nothing = found {
            match label {
                Label::Unknown => {}
                Label::Class(_) => *found = Found::Single(vec![None; self.nodes]),
                Label::Flags { len, .. } => {
                    let labels = labels::empty_multi(self.origin, self.nodes, len);
                    *found = Found::Multi(labels.map_err(|_| format!("cannot have a list of {len} classes"))?);
                }
            }
        }
        match (found, label) {
            (_, Label::Unknown) => {}
            (Found::Single(classes), Label::Class(class)) => classes[node.index()] = Some(class),
            (Found::Multi(labels), Label::Flags { len, set }) if len == labels.classes() => {
                labels.set(node, set.iter().copied());
            }
            (Found::Multi(labels), _) => {
                return Err(format!("lacks the list of {} flags that others have", labels.classes()));
            }
            _ => return Err("has a list where others have one class".into()),
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ClassMap<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Found, D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ClassMap<'_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object from node ids to labels")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Found, A::Error> {
        let (mut found, mut seen, mut scratch) = (Found::Nothing, vec![false; self.nodes], Vec::new());
        while let Some(id) = map.next_key::<u32>()? {
            let label = map.next_value_seed(LabelSeed(&mut scratch))?;
            let recorded = match seen.get_mut(id as usize).map(|seen| std::mem::replace(seen, true)) {
                None => Err(format!("is beyond the {} rows of the features", self.nodes)),
                Some(true) => Err("appears twice".into()),
                Some(false) => self.record(&mut found, NodeId(id), label),
            };
            recorded.map_err(|cause| de::Error::custom(format!("node {id} {cause}")))?;
        }
        Ok(found)
    }
}

#[derive(Clone, Copy)]
enum Label<'a> {
    Unknown,
    Class(i32),
    /// A list of `len` flags, of which those at `set` are 1.
    Flags {
        len: usize,
        set: &'a [usize],
    },
}

/// Holds scratch space for the set flags.
struct LabelSeed<'a>(&'a mut Vec<usize>);

impl<'a> LabelSeed<'a> {
    fn class<E: de::Error>(&self, number: Number) -> Result<Label<'a>, E> {
        let class = number.whole().and_then(|class| class.try_into().ok());
        class.map(Label::Class).ok_or_else(|| E::invalid_value(Unexpected::Other(&number.to_string()), self))
    }
}

impl<'de, 'a> DeserializeSeed<'de> for LabelSeed<'a> {
    type Value = Label<'a>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Label<'a>, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de, 'a> Visitor<'de> for LabelSeed<'a> {
    type Value = Label<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a class number, a list of 0s and 1s, or null")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Label<'a>, E> {
        Ok(Label::Unknown)
    }

    fn visit_i64<E: de::Error>(self, class: i64) -> Result<Label<'a>, E> {
        self.class(Number::Int(class))
    }

    fn visit_u64<E: de::Error>(self, class: u64) -> Result<Label<'a>, E> {
        self.class(Number::Float(class as f64))
    }

    fn visit_f64<E: de::Error>(self, class: f64) -> Result<Label<'a>, E> {
        self.class(Number::Float(class))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut flags: A) -> Result<Label<'a>, A::Error> {
        self.0.clear();
        let mut len = 0;
        while let Some(flag) = flags.next_element::<f64>()? {
            if flag == 1.0 {
                self.0.push(len);
            } else if flag != 0.0 {
                return Err(de::Error::invalid_value(Unexpected::Float(flag), &"0 or 1"));
            }
            len += 1;
        }
        Ok(Label::Flags { len, set: self.0 })
    }
}
