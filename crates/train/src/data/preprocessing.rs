//! What a saved model needs to treat new data as it treated its training data.

use std::collections::HashMap;

use lazygnn_graph::{Column, Csr, Features, Labels, Names, NodeId, RawFeatures};
use serde::{Deserialize, Serialize};

use super::columns::{self, ColumnEncoder};
use super::{Scaling, layout, structure};
use crate::error::require;
use crate::options::{FeatureLayout, ScaleFeatures};
use crate::{Error, Options, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    pub encoder: Encoder,
    /// Applied to what the encoder gives.
    pub scaling: Scaling,
    /// `--scale-features` as resolved. The encoder standardises a table's numbers itself, in 64 bits.
    pub scale_features: ScaleFeatures,
    /// Dense or sparse.
    pub layout: FeatureLayout,
    /// One for each output of the model. Numbered classes are named by their numbers.
    pub class_names: Vec<String>,
    pub multi_label: bool,
}

/// Where the features come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoder {
    Matrix { width: usize },
    Columns(Vec<ColumnEncoder>),
    Structure,
}

/// The graph, and the user's names for its nodes.
pub type Nodes<'a> = (&'a Csr, Option<&'a Names>);

/// An encoder, what it gave in the chosen layout, and the scaling that is still to be done.
type Encoded = (Encoder, Features, ScaleFeatures);

impl Preprocessing {
    /// Learns from the `train` nodes, and gives every node's features.
    pub(super) fn fit(
        raw: RawFeatures,
        (graph, ids): Nodes,
        train: &[NodeId],
        (class_names, multi_label): (Vec<String>, bool),
        options: &Options,
    ) -> Result<(Self, Features)> {
        let chosen = |encoder, features| layout::choose(features, train, options).map(|both| (encoder, both.0, both.1));
        let mut standardised = false;
        let encoded = match raw {
            RawFeatures::Matrix(matrix) => Some(chosen(Encoder::Matrix { width: matrix.width() }, matrix)?),
            RawFeatures::Columns(columns) => fit_columns(&columns, graph.nodes(), train, options, &mut standardised)?,
            RawFeatures::Absent => None,
        };
        let (encoder, mut features, scale) = match encoded {
            Some(encoded) => encoded,
            None => {
                tracing::info!("The nodes have no usable features, so these are derived from the graph's structure.");
                chosen(Encoder::Structure, Features::Dense(structure::derive(graph, ids)?))?
            }
        };
        let scaling = Scaling::fit(scale, &features, train);
        scaling.apply(&mut features);
        let scale_features = if standardised { ScaleFeatures::Standard } else { scaling.kind() };
        let layout = if matches!(features, Features::Sparse(_)) { FeatureLayout::Sparse } else { FeatureLayout::Dense };
        Ok((Self { encoder, scaling, scale_features, layout, class_names, multi_label }, features))
    }

    /// How many features the model takes.
    pub fn width(&self) -> usize {
        match &self.encoder {
            Encoder::Matrix { width } => *width,
            Encoder::Columns(encoders) => columns::width(encoders),
            Encoder::Structure => structure::WIDTH,
        }
    }

    pub(super) fn features(&self, raw: RawFeatures, (graph, ids): Nodes) -> Result<Features> {
        let width = self.width();
        let features = match (&self.encoder, raw) {
            (Encoder::Structure, _) => Features::Dense(structure::derive(graph, ids)?),
            (Encoder::Matrix { .. }, RawFeatures::Matrix(matrix)) => matrix,
            (Encoder::Columns(encoders), RawFeatures::Columns(columns)) => {
                Features::Dense(columns::encode(encoders, &columns, graph.nodes())?)
            }
            (encoder, raw) => {
                let trained = if let Encoder::Matrix { .. } = encoder { "a matrix" } else { "a table's columns" };
                let given = match raw {
                    RawFeatures::Matrix(_) => "a matrix",
                    RawFeatures::Columns(_) => "a table's columns",
                    RawFeatures::Absent => "none",
                };
                return Err(Error::Invalid(format!(
                    "the model took its {width} features from {trained}, but this data has {given}"
                )));
            }
        };
        require!(features.width() == width, "the model takes {width} features, but this data has {}", features.width());
        let settled = Options {
            feature_layout: Some(self.layout),
            scale_features: Some(ScaleFeatures::None),
            ..Options::default()
        };
        let (mut features, _) = layout::choose(features, &[NodeId(0)], &settled)?;
        self.scaling.apply(&mut features);
        Ok(features)
    }

    /// `labels`, whose classes are called `names`, under the model's class numbers.
    pub(super) fn labels(&self, labels: &Labels, names: &[String]) -> Result<Labels> {
        require!(
            self.multi_label || !labels.is_multi_label(),
            "the model predicts one class for each node, but this data is multi-label"
        );
        let known: HashMap<_, _> = self.class_names.iter().zip(0..).collect();
        let numbers: Vec<Option<usize>> = names.iter().map(|name| known.get(name).copied()).collect();
        let empty = if self.multi_label { Labels::multi } else { Labels::single };
        let mut matched = empty(labels.nodes(), self.class_names.len());
        for node in labels.known_nodes() {
            let mut classes = labels.classes_of(node).filter_map(|class| numbers[class]).peekable();
            if self.multi_label || classes.peek().is_some() {
                matched.set(node, classes);
            }
        }
        let unknown = names.iter().zip(&numbers).filter(|(_, number)| number.is_none()).map(|(name, _)| name);
        if let Some(names) = lazygnn_graph::listed(unknown) {
            tracing::warn!("The model does not know these classes, so they are not scored: {names}.");
        }
        Ok(matched)
    }
}

/// `None` if no column is of use. `standardised` is set if the encoder scales the numbers itself.
fn fit_columns(
    table: &[Column],
    rows: usize,
    train: &[NodeId],
    options: &Options,
    standardised: &mut bool,
) -> Result<Option<Encoded>> {
    let encode = |standardise, scale| -> Result<Option<Encoded>> {
        let encoders = columns::fit(table, train, standardise);
        let features = Features::Dense(columns::encode(&encoders, table, rows)?);
        let options = Options { scale_features: Some(scale), ..options.clone() };
        let chosen = (features.width() > 0).then(|| layout::choose(features, train, &options)).transpose()?;
        if chosen.as_ref().is_none_or(|chosen| chosen.1 != ScaleFeatures::Standard) {
            columns::describe(&encoders, table).for_each(|note| tracing::info!("{note}"));
        }
        Ok(chosen.map(|(features, scale)| (Encoder::Columns(encoders), features, scale)))
    };
    let scale = options.scale_features.unwrap_or(ScaleFeatures::Auto);
    let leave_raw = match scale {
        ScaleFeatures::Auto => columns::may_be_counts(table, train),
        scale => scale != ScaleFeatures::Standard,
    };
    if leave_raw {
        match encode(false, scale)? {
            Some((_, _, ScaleFeatures::Standard)) => {}
            encoded => return Ok(encoded),
        }
    }
    let encoded = encode(true, ScaleFeatures::None)?;
    *standardised = encoded.is_some();
    Ok(encoded)
}
