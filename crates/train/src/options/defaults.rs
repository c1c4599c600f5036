//! What a run does where the options are silent. It follows from the data's size and kind.

use super::*;
use crate::data::Data;
use crate::hardware::Hardware;
use crate::schedule::Recycling;

/// With fewer training nodes than this, a model overfits unless it is small and held back.
const FEW_LABELS: usize = 1000;
/// Multiply-adds of a forward pass over the whole graph up to which sampling saves too little to pay for its noise.
const FULL_BATCH_WORK: f64 = 2e9;
const PARTS_A_BATCH: usize = 32;
/// A run that sets no length stops after this many steps without a better score, or this many validations if more.
const PATIENCE_STEPS: u64 = 100;
const PATIENCE_VALIDATIONS: u64 = 4;

/// Recycling, the features' place and the validation interval are settled later, from the planned work.
pub fn resolve(options: &Options, data: &Data, hardware: &Hardware) -> Config {
    let train = data.split.train.len();
    let few_labels = train < FEW_LABELS;
    let hops = options.fanout.as_ref().map(|fanout| fanout.0.len()).filter(|&hops| hops > 1);
    let layers = options.layers.or(hops).unwrap_or(2);
    let model = options.model.unwrap_or(if few_labels { ModelKind::Gcn } else { ModelKind::Sage });
    let method = method(options);
    let accumulate = options.accumulate.unwrap_or(if method == Method::Decoupled { 1 } else { hardware.ranks.count });
    let sampler = options.sampler.unwrap_or_else(|| default_sampler(options, data, accumulate));
    let full = sampler == SamplerKind::Full;
    let hidden = options.hidden.unwrap_or(match (few_labels, full) {
        (true, _) => 64,
        (false, true) => 128,
        (false, false) => 256,
    });

    let population = population(sampler, data);
    let usual_batch = match sampler {
        SamplerKind::Full => train,
        _ if has_no_inner_draw(sampler) => (population / 16).clamp(2048, 1 << 16),
        _ => 512,
    };
    let batch_size =
        options.batch_size.filter(|_| !full).unwrap_or(usual_batch.min(options.recycle_size.unwrap_or(usize::MAX)));
    // Subgraph nodes are drawn with replacement, so more draws than nodes still mean something.
    let batch_size =
        if full { train } else { batch_size.min(if draws_any_node(sampler) { 64 * population } else { train }) };
    let steps_an_epoch = population.div_ceil(batch_size * accumulate) as f64;
    let steps = options.steps.or(options.epochs.map(|epochs| (epochs * steps_an_epoch).ceil() as u64));

    Config {
        source: Source { directed: Some(data.directed), ..options.source.absolute() },
        model,
        layers,
        hidden,
        dropout: options.dropout.unwrap_or(match (few_labels, full) {
            (true, _) => 0.7,
            (false, true) => 0.5,
            (false, false) => 0.1,
        }),
        // Sums over neighbours grow with the degree, and many labels at once learn slowly, unless normalised.
        norm: options.norm.unwrap_or(if data.labels.is_multi_label() || model == ModelKind::Gin {
            Norm::Layer
        } else {
            Norm::None
        }),
        residual: options.residual.unwrap_or(false),
        adjacency: options.adjacency.unwrap_or(Adjacency::Symmetric),
        sampler,
        batch_size,
        fanout: matches!(sampler, SamplerKind::Neighbor | SamplerKind::Labor | SamplerKind::Vrgcn)
            .then(|| fanout(options, sampler, layers)),
        layer_size: matches!(sampler, SamplerKind::Ladies | SamplerKind::Fastgcn)
            .then(|| options.layer_size.unwrap_or(batch_size.max(512))),
        walk_length: (sampler == SamplerKind::SaintWalk).then(|| options.walk_length.unwrap_or(layers)),
        parts: (sampler == SamplerKind::Cluster)
            .then(|| options.parts.unwrap_or(PARTS_A_BATCH * population / batch_size).clamp(1, population.div_ceil(4))),
        unbiased: options.unbiased.unwrap_or(false),
        recycling: Recycling::off(batch_size),
        method,
        lazy_update: (method == Method::Decoupled).then(|| options.lazy_update.unwrap_or(if full { 50 } else { 1 })),
        steps: steps.unwrap_or((20.0 * steps_an_epoch).max(1000.0) as u64),
        patience: 0,
        target_f1: options.target_f1,
        eval_every: 0,
        checkpoint_every: options.checkpoint_every,
        optimizer: options.optimizer.unwrap_or(OptimizerKind::Adam),
        lr: options.lr.unwrap_or(if full || few_labels { 0.01 } else { 0.003 }),
        weight_decay: options.weight_decay.unwrap_or(match (few_labels, model) {
            (true, ModelKind::Gin) => 0.03,
            (true, _) => 5e-4,
            (false, _) => 0.0,
        }),
        accumulate,
        split: data.split_choice,
        inductive: data.inductive,
        scale_features: data.preprocessing.scale_features,
        feature_layout: data.features.layout(),
        device: hardware.device,
        precision: hardware.precision,
        threads: hardware.threads,
        sampler_threads: hardware.sampler_threads,
        features_on: FeaturesOn::Host,
        device_memory: options.hardware.device_memory,
        host_memory: options.hardware.host_memory,
        gradient_error_every: options.gradient_error_every,
        seed: options.seed.unwrap_or(0),
    }
}

pub fn method(options: &Options) -> Method {
    options.method.unwrap_or(if options.lazy_update.is_some() { Method::Decoupled } else { Method::Joint })
}

fn draws_any_node(sampler: SamplerKind) -> bool {
    matches!(sampler, SamplerKind::SaintNode | SamplerKind::SaintEdge | SamplerKind::SaintWalk | SamplerKind::Cluster)
}

/// Whether a batch's nodes settle all its layers.
pub fn has_no_inner_draw(sampler: SamplerKind) -> bool {
    draws_any_node(sampler) || matches!(sampler, SamplerKind::Full | SamplerKind::Induced)
}

/// How many nodes a sampler draws its batches from.
pub fn population(sampler: SamplerKind, data: &Data) -> usize {
    if draws_any_node(sampler) && !data.inductive { data.graph.nodes() } else { data.split.train.len() }
}

/// An option that only some samplers have asks for one of them.
fn default_sampler(options: &Options, data: &Data, accumulate: usize) -> SamplerKind {
    let recycles =
        matches!(options.recycle, Some(Recycle::Period(_) | Recycle::Adaptive)) || options.recycle_size.is_some();
    let per_node = data.features.values_a_row() + 128.0;
    let work = 128.0 * (data.graph.nodes() as f64 * per_node + 4.0 * data.graph.entries() as f64);
    let is_large = work > FULL_BATCH_WORK && method(options) == Method::Joint;
    if options.layer_size.is_some() {
        SamplerKind::Ladies
    } else if options.walk_length.is_some() {
        SamplerKind::SaintWalk
    } else if options.parts.is_some() {
        SamplerKind::Cluster
    } else if options.fanout.is_some() || options.batch_size.is_some() || recycles || is_large || accumulate > 1 {
        SamplerKind::Neighbor
    } else {
        SamplerKind::Full
    }
}

fn fanout(options: &Options, sampler: SamplerKind, layers: usize) -> Fanout {
    let usual = if sampler == SamplerKind::Vrgcn { [2, 2, 2] } else { [10, 10, 5] };
    let counts = options.fanout.as_ref().map_or(&usual[..], |fanout| &fanout.0);
    Fanout((0..layers).map(|hop| counts[hop.min(counts.len() - 1)]).collect())
}

/// A run whose length was given goes on to its end.
pub fn patience(options: &Options, config: &Config) -> u64 {
    // The upper layers' inputs change only at a refresh, so a few of those must pass too.
    let (eval_every, steps) = (config.eval_every, PATIENCE_STEPS.max(3 * config.lazy_update.unwrap_or(0)));
    let open_ended = options.steps.is_none() && options.epochs.is_none() && eval_every > 0;
    options
        .patience
        .unwrap_or_else(|| if open_ended { steps.div_ceil(eval_every).max(PATIENCE_VALIDATIONS) } else { 0 })
}
