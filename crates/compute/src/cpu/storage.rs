//! The memory behind buffers, and working space for kernels.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazygnn_graph::memory::NoRoom;
use lazygnn_graph::packed::Span;
use lazygnn_graph::{DenseFeatures, Pages};

use super::far::{Holder, Source};
use super::view::{View, ViewMut};
use crate::{Buffer, Element, Footprint, Matrix, Place};

#[derive(Default)]
pub struct Storage {
    owned: HashMap<Buffer, Owned>,
    shared: HashMap<Buffer, Arc<DenseFeatures>>,
}

struct Owned {
    pages: Pages<f32>,
    /// All of `pages`, taken while they were borrowed mutably, so that kernels may write through it.
    whole: ViewMut,
    outlives_programs: bool,
}

impl Owned {
    fn zeroed(place: Place, len: usize) -> Result<Self, NoRoom> {
        let mut pages = if place == Place::Far { Pages::on_disk(len)? } else { Pages::zeroed(len) };
        Ok(Self { whole: ViewMut::over(&mut pages, 1, len), pages, outlives_programs: false })
    }
}

impl Storage {
    pub fn share(&mut self, buffer: Buffer, features: Arc<DenseFeatures>) {
        self.shared.insert(buffer, features);
    }

    pub fn write(&mut self, buffer: Buffer, start: usize, values: &[f32]) -> Result<(), NoRoom> {
        self.at_least(buffer, start + values.len())?.pages.write(start, values);
        Ok(())
    }

    /// Makes `buffer`, which exists, outlive programs.
    pub fn keep(&mut self, buffer: Buffer) {
        self.owned.entry(buffer).and_modify(|owned| owned.outlives_programs = true);
    }

    pub fn reserve(&mut self, footprint: &Footprint) -> Result<(), NoRoom> {
        for (&buffer, &len) in &footprint.buffers {
            if !self.shared.contains_key(&buffer) {
                self.at_least(buffer, len)?;
            }
        }
        Ok(())
    }

    pub fn keep_only(&mut self, footprint: &Footprint) {
        self.owned.retain(|buffer, owned| owned.outlives_programs || footprint.buffers.contains_key(buffer));
    }

    fn at_least(&mut self, buffer: Buffer, len: usize) -> Result<&mut Owned, NoRoom> {
        assert_eq!(buffer.element, Element::F32, "the CPU back end computes in f32");
        if self.owned.get(&buffer).is_none_or(|owned| owned.pages.len() < len) {
            let mut larger = Owned::zeroed(buffer.place, len)?;
            if let Some(old) = self.owned.get(&buffer) {
                larger.pages.write(0, &old.pages);
                larger.outlives_programs = old.outlives_programs;
            }
            self.owned.insert(buffer, larger);
        }
        Ok(self.owned.get_mut(&buffer).expect("it was just made"))
    }

    pub fn far(&self, matrix: Matrix) -> Source<'_> {
        let features = self.shared.get(&matrix.buffer).map(|features| Holder::Features(features));
        Source { holder: features.unwrap_or_else(|| Holder::Buffer(&self.owned[&matrix.buffer].pages)), matrix }
    }

    /// Gives back the memory that an operation on a far `matrix` has taken.
    pub fn release(&self, matrix: Matrix, spans: &[Span]) {
        if matrix.is_far() && !self.shared.contains_key(&matrix.buffer) {
            self.view_mut(matrix, spans).release();
        }
    }

    pub fn view(&self, matrix: Matrix, spans: &[Span]) -> View {
        let Some(features) = self.shared.get(&matrix.buffer) else { return *self.view_mut(matrix, spans) };
        let values = features.in_memory().expect("far features are only gathered or aggregated");
        View::over(values, 1, values.len()).part(matrix, spans)
    }

    pub fn view_mut(&self, matrix: Matrix, spans: &[Span]) -> ViewMut {
        self.owned[&matrix.buffer].whole.part(matrix, spans)
    }
}

/// Working space that is handed out again and again, so that a steady step allocates nothing.
#[derive(Default)]
pub struct Scratch {
    spare: Mutex<Vec<Pages<f32>>>,
}

impl Scratch {
    /// Lends `len` values that hold anything.
    pub fn with<R>(&self, len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
        let spare = || self.spare.lock().expect("no kernel runs under this lock");
        let len_class = len.next_power_of_two();
        let found = {
            let mut spare = spare();
            spare.iter().rposition(|pages| pages.len() == len_class).map(|index| spare.swap_remove(index))
        };
        let mut pages = found.unwrap_or_else(|| Pages::zeroed(len_class));
        let result = work(&mut pages[..len]);
        spare().push(pages);
        result
    }
}
