//! Scores of logits against labels.

use std::ops::Range;

use lazygnn_graph::memory::release;
use lazygnn_graph::{Labels, NodeId, Pages};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const PIECE_VALUES: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub nodes: usize,
    /// Micro-averaged. For single-label data it is the accuracy.
    pub f1: f64,
    /// The mean over the classes that occur in the labels or the predictions.
    pub macro_f1: f64,
    /// For binary data; for multi-label data, the mean over the classes that have both outcomes.
    pub auc: Option<f64>,
    pub classes: Vec<ClassScores>,
    /// For single-label data with up to 1,000 classes: a row for each true class, and a column for each predicted one.
    pub confusion: Option<Vec<Vec<u64>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassScores {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    /// How many of the nodes have this class.
    pub support: u64,
}

/// A padded row of logits for each of `nodes`.
pub struct Logits<'a> {
    pub values: Pages<f32>,
    pub nodes: &'a [NodeId],
    pub labels: &'a Labels,
}

/// Borrowed logits. If they lie on disk, they stop taking memory when this is dropped.
pub struct Scored<'a> {
    values: &'a [f32],
    nodes: &'a [NodeId],
    labels: &'a Labels,
}

impl Drop for Scored<'_> {
    fn drop(&mut self) {
        release(self.values);
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    right: u64,
    predicted: u64,
    actual: u64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        Self {
            right: self.right + other.right,
            predicted: self.predicted + other.predicted,
            actual: self.actual + other.actual,
        }
    }

    fn scores(self) -> ClassScores {
        let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        ClassScores {
            precision: ratio(self.right, self.predicted),
            recall: ratio(self.right, self.actual),
            f1: ratio(2 * self.right, self.predicted + self.actual),
            support: self.actual,
        }
    }
}

/// The first of the largest.
fn best_class(row: &[f32]) -> usize {
    (1..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
}

impl Logits<'_> {
    /// Those of some of the nodes.
    pub fn part(&self, nodes: Range<usize>) -> Scored<'_> {
        let stride = self.values.len() / self.nodes.len();
        Scored {
            values: &self.values[nodes.start * stride..nodes.end * stride],
            nodes: &self.nodes[nodes],
            labels: self.labels,
        }
    }

    pub fn all(&self) -> Scored<'_> {
        self.part(0..self.nodes.len())
    }

    pub fn are_finite(&self) -> bool {
        self.all().pieces().all(|piece| piece.values.iter().fold(true, |finite, value| finite & value.is_finite()))
    }
}

impl Scored<'_> {
    /// The nodes, a few thousand at a time.
    fn pieces(&self) -> impl Iterator<Item = Self> {
        let (stride, labels) = (self.values.len() / self.nodes.len(), self.labels);
        let rows = PIECE_VALUES.div_ceil(stride);
        let pieces = self.values.chunks(rows * stride).zip(self.nodes.chunks(rows));
        pieces.map(move |(values, nodes)| Self { values, nodes, labels })
    }

    fn rows(&self) -> impl Iterator<Item = (&[f32], NodeId)> {
        let stride = self.values.len() / self.nodes.len();
        self.values.chunks(stride).map(|row| &row[..self.labels.classes()]).zip(self.nodes.iter().copied())
    }

    pub fn f1(&self) -> f64 {
        self.counts().into_iter().fold(Counts::default(), Counts::plus).scores().f1
    }

    pub fn scores(&self) -> Scores {
        let counts = self.counts();
        let occurring = counts.iter().filter(|counts| counts.predicted + counts.actual > 0).count();
        let classes: Vec<_> = counts.iter().map(|counts| counts.scores()).collect();
        Scores {
            f1: counts.into_iter().fold(Counts::default(), Counts::plus).scores().f1,
            macro_f1: classes.iter().map(|class| class.f1).sum::<f64>() / occurring.max(1) as f64,
            auc: self.auc(),
            classes,
            nodes: self.nodes.len(),
            confusion: self.confusion(),
        }
    }

    fn counts(&self) -> Vec<Counts> {
        let none = || vec![Counts::default(); self.labels.classes()];
        let count = |mut counts: Vec<Counts>, (row, node): (&[f32], NodeId)| {
            if self.labels.is_multi_label() {
                for (class, counts) in counts.iter_mut().enumerate() {
                    let (predicted, actual) = (u64::from(row[class] > 0.0), u64::from(self.labels.has(node, class)));
                    *counts = counts.plus(Counts { right: predicted & actual, predicted, actual });
                }
            } else {
                let (predicted, actual) = (best_class(row), self.labels.words(node)[0] as usize);
                counts[predicted].predicted += 1;
                counts[actual].actual += 1;
                counts[actual].right += u64::from(predicted == actual);
            }
            counts
        };
        let parts = self
            .pieces()
            .collect::<Vec<_>>()
            .into_par_iter()
            .fold(none, |counts, piece| piece.rows().fold(counts, count));
        parts.reduce(none, |a, b| a.into_iter().zip(b).map(|(a, b)| a.plus(b)).collect())
    }

    fn confusion(&self) -> Option<Vec<Vec<u64>>> {
        let classes =
            Some(self.labels.classes()).filter(|&classes| classes <= 1000 && !self.labels.is_multi_label())?;
        let mut counts = vec![vec![0; classes]; classes];
        for piece in self.pieces() {
            piece.rows().for_each(|(row, node)| counts[self.labels.words(node)[0] as usize][best_class(row)] += 1);
        }
        Some(counts)
    }

    fn auc(&self) -> Option<f64> {
        let of_class = |class: usize, score: &(dyn Fn(&[f32]) -> f32 + Sync)| {
            let mut outcomes = Vec::with_capacity(self.nodes.len());
            for piece in self.pieces() {
                outcomes.extend(piece.rows().map(|(row, node)| (score(row), self.labels.has(node, class))));
            }
            area_under_curve(outcomes)
        };
        if !self.labels.is_multi_label() {
            return (self.labels.classes() == 2).then(|| of_class(1, &|row| row[1] - row[0]))?;
        }
        let classes = (0..self.labels.classes()).into_par_iter();
        let areas: Vec<_> = classes.filter_map(|class| of_class(class, &|row| row[class])).collect();
        (!areas.is_empty()).then(|| areas.iter().sum::<f64>() / areas.len() as f64)
    }
}

/// The chance that a positive outranks a negative, with ties as a half.
fn area_under_curve(mut outcomes: Vec<(f32, bool)>) -> Option<f64> {
    outcomes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in outcomes.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|outcome| outcome.1).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        (positives, negatives) = (positives + tied_positives, negatives + tied_negatives);
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: [NodeId; 4] = [NodeId(0), NodeId(1), NodeId(2), NodeId(3)];

    #[test]
    fn binary_scores_match_a_count_by_hand() {
        let mut labels = Labels::single(4, 2);
        NODES.iter().zip([0, 0, 1, 1]).for_each(|(&node, class)| labels.set(node, [class]));
        // The third value of each row is padding. Margins for class 1: -1, 2, 2, 3.
        let values = &[1.0, 0.0, 9.0, 0.0, 2.0, 9.0, 0.0, 2.0, 9.0, 0.0, 3.0, 9.0];
        let scores = Scored { values, nodes: &NODES, labels: &labels }.scores();
        assert_eq!((scores.f1, scores.auc), (0.75, Some(3.5 / 4.0)));
        assert_eq!(scores.confusion, Some(vec![vec![1, 1], vec![0, 2]]));
        assert_eq!(scores.classes[1], ClassScores { precision: 2.0 / 3.0, recall: 1.0, f1: 0.8, support: 2 });
        assert!((scores.macro_f1 - (2.0 / 3.0 + 0.8) / 2.0).abs() < 1e-12);
    }

    #[test]
    fn multi_label_scores_count_each_pair_of_node_and_class() {
        let mut labels = Labels::multi(4, 2);
        NODES
            .iter()
            .zip([&[0, 1][..], &[0], &[], &[1]])
            .for_each(|(&node, classes)| labels.set(node, classes.to_vec()));
        let values = &[1.0, -1.0, 1.0, -2.0, 0.5, -3.0, -1.0, 1.0];
        let scores = Scored { values, nodes: &NODES, labels: &labels }.scores();
        assert_eq!((scores.f1, scores.auc), (0.75, Some(1.0)));
    }
}
