//! Feature scaling. Its statistics come from the training nodes alone.

use lazygnn_compute::model::Tensor;
use lazygnn_graph::{DenseFeatures, Features, NodeId};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::options::ScaleFeatures;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    None,
    /// Each row over the sum of its magnitudes.
    Row,
    /// `(x - mean) / deviation`, for dense features.
    Standard {
        mean: Vec<f32>,
        deviation: Vec<f32>,
    },
}

impl Scaling {
    pub fn fit(kind: ScaleFeatures, features: &Features, train: &[NodeId]) -> Self {
        match (kind, features) {
            (ScaleFeatures::Standard, Features::Dense(dense)) => standard(dense, train),
            (ScaleFeatures::Row, _) => Self::Row,
            _ => Self::None,
        }
    }

    pub fn kind(&self) -> ScaleFeatures {
        match self {
            Self::None => ScaleFeatures::None,
            Self::Row => ScaleFeatures::Row,
            Self::Standard { .. } => ScaleFeatures::Standard,
        }
    }

    pub fn apply(&self, features: &mut Features) {
        match features {
            _ if *self == Self::None => {}
            Features::Dense(dense) => {
                let scaling = self.clone();
                dense.scale(move |row| scaling.scale_row(row));
            }
            Features::Sparse(sparse) => {
                for row in sparse.offsets.windows(2) {
                    self.scale_row(&mut sparse.values[row[0] as usize..row[1] as usize]);
                }
            }
        }
    }

    fn scale_row(&self, row: &mut [f32]) {
        match self {
            Self::None => {}
            Self::Row => {
                let total: f64 = row.iter().map(|value| f64::from(value.abs())).sum();
                if total > 0.0 {
                    row.iter_mut().for_each(|value| *value = (f64::from(*value) / total) as f32);
                }
            }
            Self::Standard { mean, deviation } => {
                for ((value, mean), deviation) in row.iter_mut().zip(mean).zip(deviation) {
                    *value = (*value - mean) / deviation;
                }
            }
        }
    }

    /// What a saved model needs to scale new features the same way.
    pub fn tensors(&self) -> Vec<Tensor> {
        let Self::Standard { mean, deviation } = self else { return Vec::new() };
        let tensor = |name: &str, values: &[f32]| Tensor {
            name: name.into(),
            shape: vec![values.len()],
            values: values.to_vec(),
        };
        vec![tensor("features.mean", mean), tensor("features.deviation", deviation)]
    }
}

fn standard(features: &DenseFeatures, train: &[NodeId]) -> Scaling {
    // Sums are taken about the first row, so that a large offset does not swamp a small spread, and in a fixed number
    // of parts, so that they do not depend on the threads.
    let origin = &*features.row(train[0]);
    let part_sums = |nodes: &[NodeId]| {
        let mut sums = vec![[0.0f64; 2]; origin.len()];
        for &node in nodes {
            for ((sum, &value), &origin) in sums.iter_mut().zip(&*features.row(node)).zip(origin) {
                let offset = f64::from(value) - f64::from(origin);
                *sum = [sum[0] + offset, sum[1] + offset * offset];
            }
        }
        sums
    };
    let parts: Vec<_> = train.par_chunks(train.len().div_ceil(64)).map(part_sums).collect();
    let moments = |column: usize| {
        let [mean, square] =
            [0, 1].map(|power| parts.iter().map(|sums| sums[column][power]).sum::<f64>() / train.len() as f64);
        let deviation = (square - mean * mean).max(0.0).sqrt() as f32;
        ((f64::from(origin[column]) + mean) as f32, if deviation.is_normal() { deviation } else { 1.0 })
    };
    let (mean, deviation) = (0..origin.len()).map(moments).unzip();
    Scaling::Standard { mean, deviation }
}
