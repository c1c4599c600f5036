//! Finding the fastest arrangement that fits the memory.

use std::sync::Arc;

use lazygnn_compute::Place;
use lazygnn_compute::model::StoreLayout;

use super::{Phase, Plan};
use crate::data::FeatureRows;
use crate::host_features::HotRows;
use crate::needs::Needs;
use crate::options::{FeaturesOn, HardwareOptions, Method, SamplerKind};
use crate::{Error, Options, Result};

/// What a full batch takes on the host for each of the training nodes' neighbours, while it is being built.
const FULL_BATCH_ENTRY_BYTES: usize = 12;

impl<'a> Plan<'a> {
    /// Gives the last phase, or else what the smallest arrangement needs. `chooses_recycling` stands for
    /// `--recycle auto`.
    pub(super) fn fit(
        &mut self,
        options: &Options,
        chooses_recycling: bool,
    ) -> Result<std::result::Result<Phase<'a>, Needs>> {
        let (hardware, data, last) = (self.hardware, self.data, self.config.phases() - 1);
        let (asked, is_full) = (self.config.recycling, self.config.sampler == SamplerKind::Full);
        let places = hardware.places_for(data, options.hardware.features_on);
        let neighbours = data.split.train.iter().filter(|_| is_full).map(|&node| data.train_graph.degree(node));
        let mut needs = hardware.base_needs(data) + Needs::on_host(FULL_BATCH_ENTRY_BYTES * neighbours.sum::<usize>());
        // A full batch that cannot fit is refused before it is built.
        for &place in if !is_full || hardware.has_room(needs) { places } else { &[] } {
            self.place_features(place, 0);
            for (stores, slots) in self.arrangements() {
                (self.config.recycling, self.stores, self.slots) = (asked, stores, slots);
                let mut candidates = vec![(asked, self.phase(last)?)];
                if chooses_recycling {
                    self.config.recycling = self.choose_recycling(options, &candidates[0].1)?;
                    if self.config.recycling != asked {
                        candidates.insert(0, (self.config.recycling, self.phase(last)?));
                    }
                }
                for (recycling, phase) in candidates {
                    (self.config.recycling, needs) = (recycling, self.peak_needs(&phase));
                    if hardware.has_room(needs) {
                        return self.with_hot_rows(options, phase, needs).map(Ok);
                    }
                }
            }
        }
        Ok(Err(needs))
    }

    pub(super) fn refusal(&self, options: &Options, needs: Needs) -> Error {
        let (shortage, option) = self.hardware.shortage(needs);
        let is_full = self.config.sampler == SamplerKind::Full;
        let smaller = if is_full {
            "--sampler neighbor, a smaller --hidden"
        } else {
            "a smaller --batch-size, --recycle-size or --hidden"
        };
        let elsewhere = if self.hardware.gpu.is_some() && options.hardware.features_on == Some(FeaturesOn::Device) {
            "--features-on host, "
        } else {
            ""
        };
        Error::Invalid(format!("this run {shortage}; try {elsewhere}{smaller}, or a larger {option}"))
    }

    /// Where the stores of the layer-wise methods lie, and how many batches are on their way at once.
    fn arrangements(&self) -> Vec<(StoreLayout, usize)> {
        let [near, far] = [Place::Near, Place::Far].map(StoreLayout::OneAtATime);
        let is_full = self.config.sampler == SamplerKind::Full;
        let mut stores = match self.config.method {
            Method::Joint => vec![StoreLayout::SideBySide],
            Method::Layerwise => vec![near],
            Method::Decoupled => vec![StoreLayout::SideBySide, near],
        };
        // Only a full batch goes through its layers in parts.
        stores.extend(Some(far).filter(|_| is_full && self.config.method != Method::Joint));
        let slots = if is_full { vec![1] } else { vec![self.config.sampler_threads + 2, 2] };
        stores.into_iter().flat_map(|stores| slots.iter().map(move |&slots| (stores, slots))).collect()
    }

    fn place_features(&mut self, place: FeaturesOn, hot_rows: usize) {
        // A full batch is aggregated only now and then, so the GPU simply reads the host's memory.
        let copy = if place == FeaturesOn::Device {
            Some(Place::Near)
        } else {
            Some(Place::Far).filter(|_| self.config.sampler == SamplerKind::Full)
        };
        self.config.features_on = place;
        self.scoring.place_features(copy);
        self.hot = match (&self.data.features, self.scoring.features) {
            (FeatureRows::Dense(dense), None) => {
                Some(Arc::new(HotRows::new(self.data, dense, self.model.element(), hot_rows)))
            }
            _ => None,
        };
    }

    /// Fills the device memory that `phase` leaves with feature rows, if those are on the host.
    fn with_hot_rows(&mut self, options: &Options, phase: Phase<'a>, needs: Needs) -> Result<Phase<'a>> {
        let Some(hot) = &self.hot else { return Ok(phase) };
        // An eighth stays free, for the kernels' scratch memory and for samples above the planned size.
        let spare = (self.hardware.budget.device / 8 * 7).saturating_sub(needs.device);
        let rows = self.hardware.ranks.least(spare / hot.row_bytes());
        // Whoever asks for the host although every row would fit wants none on the device.
        let HardwareOptions { features_on, device_memory, .. } = options.hardware;
        if features_on == Some(FeaturesOn::Host) && device_memory.is_none() && rows >= self.data.graph.nodes() {
            return Ok(phase);
        }
        self.place_features(FeaturesOn::Host, rows);
        self.phase(phase.number)
    }
}
