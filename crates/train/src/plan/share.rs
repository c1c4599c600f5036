//! Which part of a run this rank does: some of each step's batches, or under `decoupled` some of the layers.

use std::ops::Range;

use crate::error::require;
use crate::options::{Config, Method, SamplerKind};
use crate::{Ranks, Result};

#[derive(Clone, Debug)]
pub struct Share {
    /// Its numbers among the batches of a step.
    pub batches: Range<usize>,
    pub layers: Range<usize>,
    depth: usize,
    /// Among how many ranks the layers are divided.
    owners: usize,
}

impl Share {
    pub fn new(config: &Config, &Ranks { rank, count, .. }: &Ranks) -> Result<Self> {
        let Config { layers: depth, accumulate, sampler, .. } = *config;
        let mut share = Self::whole(config);
        if config.method == Method::Decoupled {
            require!(
                accumulate == 1,
                "--accumulate does not go with --method decoupled, whose ranks share the layers instead"
            );
            require!(
                count <= depth,
                "{count} ranks cannot share {depth} layers; start at most one for each, or raise --layers"
            );
            share.owners = count;
            return Ok(Self { layers: share.layers_of(rank), ..share });
        }
        require!(
            accumulate.is_multiple_of(count),
            "{count} ranks cannot share {accumulate} batches a step; start a number of ranks that divides --accumulate"
        );
        let why = match sampler {
            SamplerKind::Full => Some("has only one batch"),
            SamplerKind::Vrgcn => Some("keeps a history that every batch would have to share"),
            _ => None,
        };
        require!(
            accumulate == 1 || why.is_none(),
            "--sampler {sampler} {}, so it cannot take {accumulate} batches a step, on ranks or with --accumulate; use --sampler neighbor",
            why.unwrap_or_default()
        );
        Ok(Self { batches: accumulate * rank / count..accumulate * (rank + 1) / count, ..share })
    }

    /// That of a process on its own.
    pub fn whole(config: &Config) -> Self {
        Self { batches: 0..config.accumulate, layers: 0..config.layers, depth: config.layers, owners: 1 }
    }

    /// Whether other ranks own some of the layers.
    pub fn has_layers(&self) -> bool {
        self.owners > 1
    }

    /// The first layer is usually the widest, so the later ranks take any that are left over.
    pub fn layers_of(&self, rank: usize) -> Range<usize> {
        self.depth * rank / self.owners..self.depth * (rank + 1) / self.owners
    }

    /// Whether its losses are those of the model, and not of a lower layer's classifier.
    pub fn has_last_layer(&self) -> bool {
        self.layers.end == self.depth
    }
}
