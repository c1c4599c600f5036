//! The memory behind buffers, and working space for kernels.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazygnn_graph::packed::Span;
use lazygnn_graph::{DenseFeatures, Pages};

use super::view::{View, ViewMut};
use crate::{Buffer, Element, Footprint, Matrix};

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
    fn zeroed(len: usize) -> Self {
        let mut pages = Pages::zeroed(len);
        Self { whole: ViewMut::over(&mut pages, 1, len), pages, outlives_programs: false }
    }
}

impl Storage {
    pub fn share(&mut self, buffer: Buffer, features: Arc<DenseFeatures>) {
        self.shared.insert(buffer, features);
    }

    pub fn write(&mut self, buffer: Buffer, values: &[f32]) {
        let owned = self.at_least(buffer, values.len());
        owned.pages[..values.len()].copy_from_slice(values);
        owned.outlives_programs = true;
    }

    pub fn reserve(&mut self, footprint: &Footprint) {
        for (&buffer, &len) in &footprint.buffers {
            if !self.shared.contains_key(&buffer) {
                self.at_least(buffer, len);
            }
        }
    }

    pub fn keep_only(&mut self, footprint: &Footprint) {
        self.owned.retain(|buffer, owned| owned.outlives_programs || footprint.buffers.contains_key(buffer));
    }

    fn at_least(&mut self, buffer: Buffer, len: usize) -> &mut Owned {
        assert_eq!(buffer.element, Element::F32, "the CPU back end computes in f32");
        let owned = self.owned.entry(buffer).or_insert_with(|| Owned::zeroed(len));
        if owned.pages.len() < len {
            let mut larger = Owned { outlives_programs: owned.outlives_programs, ..Owned::zeroed(len) };
            larger.pages[..owned.pages.len()].copy_from_slice(&owned.pages);
            *owned = larger;
        }
        owned
    }

    pub fn view(&self, matrix: Matrix, spans: &[Span]) -> View {
        match self.shared.get(&matrix.buffer) {
            Some(features) => View::over(features.values(), 1, features.values().len()).part(matrix, spans),
            None => *self.view_mut(matrix, spans),
        }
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
