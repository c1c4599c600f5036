//! Choosing the training, validation and test nodes.

use lazygnn_graph::{Key, Labels, NodeId, Split};

use crate::options::SplitChoice;
use crate::{Error, Result};

/// For data without a split of its own.
pub const USUAL: SplitChoice = SplitChoice::Shares([0.6, 0.2, 0.2]);

pub fn choose(given: Option<Split>, choice: SplitChoice, labels: &Labels, key: Key) -> Result<Split> {
    let labelled = labels.known_nodes();
    let given = given.ok_or_else(|| {
        Error::Invalid(format!("--split {choice} needs data with a split of its own; give shares such as {USUAL}"))
    });
    Ok(match choice {
        SplitChoice::Given => given?,
        SplitChoice::Full => {
            let given = given?;
            let held_out =
                |node: &NodeId| given.val.binary_search(node).is_ok() || given.test.binary_search(node).is_ok();
            Split { train: labelled.filter(|node| !held_out(node)).collect(), ..given }
        }
        SplitChoice::Shares(shares) => stratified(labelled.collect(), shares, labels, key),
    })
}

/// Deals the nodes out class by class, each to the part that is furthest behind its share, so that even small classes
/// come close to the shares. A class's first node always trains.
fn stratified(mut nodes: Vec<NodeId>, shares: [f64; 3], labels: &Labels, key: Key) -> Split {
    key.shuffle(&mut nodes);
    nodes.sort_by_key(|&node| labels.words(node));
    let shares = [shares[0], shares[1], shares[2], (1.0 - shares.iter().sum::<f64>()).max(0.0)];
    let mut parts: [Vec<NodeId>; 4] = Default::default();
    for (dealt, &node) in nodes.iter().enumerate() {
        let starts_class =
            dealt == 0 || (!labels.is_multi_label() && labels.words(nodes[dealt - 1]) != labels.words(node));
        let behind = |part: usize| shares[part] * (dealt + 1) as f64 - parts[part].len() as f64;
        let neediest = (0..4).filter(|&part| shares[part] > 1e-9).max_by(|&a, &b| behind(a).total_cmp(&behind(b)));
        parts[neediest.filter(|_| !starts_class).unwrap_or(0)].push(node);
    }
    parts.iter_mut().for_each(|part| part.sort_unstable());
    let [train, val, test, _unused] = parts;
    Split { train, val, test }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_is_split_by_the_shares_and_unlabelled_nodes_are_left_out() {
        let mut labels = Labels::single(1100, 3);
        (0..1000).for_each(|node| labels.set(NodeId(node), [usize::from(node >= 900)]));
        labels.set(NodeId(1000), [2]);
        let split = choose(None, USUAL, &labels, Key::new(1)).unwrap();
        let count = |part: &[NodeId], class| part.iter().filter(|&&node| labels.has(node, class)).count();
        for (part, common, rare, lone) in
            [(&split.train, 540, 60, 1), (&split.val, 180, 20, 0), (&split.test, 180, 20, 0)]
        {
            assert_eq!([count(part, 0), count(part, 1), count(part, 2)], [common, rare, lone]);
            assert_eq!(part.len(), common + rare + lone);
        }
        assert_ne!(split, choose(None, USUAL, &labels, Key::new(2)).unwrap());
    }
}
