//! The dimensions of a synthetic graph.

use crate::error::{Error, Result};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub nodes: usize,
    /// Undirected, before repeats are merged.
    pub edges: usize,
    pub features: usize,
    pub classes: usize,
    pub multi_label: bool,
    /// Whether the data comes with a training graph.
    pub inductive: bool,
    /// The shares of training and validation nodes. The rest are test nodes.
    pub train: f64,
    pub val: f64,
    /// How strongly a node's own features show its community, against noise of deviation 1.
    pub signal: f32,
}

impl Shape {
    /// `demo`, and the public benchmarks whose dimensions can be borrowed.
    pub const NAMES: [&str; 7] = ["demo", "ppi", "flickr", "reddit", "yelp", "amazon", "products"];

    pub const DEMO: Self = Self { inductive: false, signal: 0.6, ..Self::benchmark(20_000, 300_000, 64, 8, 0.6, 0.2) };

    pub fn named(name: &str) -> Option<Self> {
        let multi_label = true;
        Some(match name.to_ascii_lowercase().as_str() {
            "demo" => Self::DEMO,
            "ppi" => Self { multi_label, ..Self::benchmark(56_944, 806_174, 50, 121, 0.66, 0.12) },
            "flickr" => Self::benchmark(89_250, 449_878, 500, 7, 0.50, 0.25),
            "reddit" => Self::benchmark(232_965, 11_606_919, 602, 41, 0.66, 0.10),
            "yelp" => Self { multi_label, ..Self::benchmark(716_847, 6_977_410, 300, 100, 0.75, 0.15) },
            "amazon" => Self { multi_label, ..Self::benchmark(1_598_960, 132_169_734, 200, 107, 0.78, 0.05) },
            "products" => Self { inductive: false, ..Self::benchmark(2_449_029, 61_859_140, 100, 47, 0.08, 0.016) },
            _ => return None,
        })
    }

    /// The shape with `factor` times the nodes and edges.
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |count: usize| (count as f64 * factor) as usize;
        Self { nodes: scale(self.nodes), edges: scale(self.edges), ..self }
    }

    const fn benchmark(nodes: usize, edges: usize, features: usize, classes: usize, train: f64, val: f64) -> Self {
        Self { nodes, edges, features, classes, multi_label: false, inductive: true, train, val, signal: 1.5 }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { nodes, edges, train, val, signal, .. } = *self;
        let counts = [
            ("nodes", nodes, 2..=limits::NODES),
            ("features", self.features, 1..=limits::FEATURES),
            ("classes", self.classes, 2..=limits::CLASSES),
        ];
        let pairs = nodes.saturating_mul(nodes.saturating_sub(1)) / 2;
        let fault = if let Some((what, count, range)) = counts.iter().find(|(_, count, range)| !range.contains(count)) {
            format!("the number of {what} is {count}, and must be from {} to {}", range.start(), range.end())
        } else if edges > pairs {
            format!("{nodes} nodes have room for {pairs} edges, not {edges}")
        } else if !(train > 0.0 && val >= 0.0 && train + val <= 1.0) {
            format!("the training share {train} must be above 0, and leave room for the validation share {val}")
        } else if !(0.0..=1e6).contains(&signal) {
            format!("the signal is {signal}, and must be from 0 to a million")
        } else {
            return Ok(());
        };
        Err(Error::Shape(fault))
    }
}
