//! The independent uses of a run's seed.

use lazygnn_graph::Key;

#[derive(Clone, Copy)]
pub enum Stream {
    Split,
    Weights,
    Samples,
    Dropout,
}

impl Stream {
    pub fn key(self, seed: u32) -> Key {
        Key::new(seed.into()).with(self as u64)
    }
}
