//! Drawing from a list an epoch at a time.

use lazygnn_graph::{Key, Permutation};

/// Places in a list: each epoch shuffles it, and each sample takes the next `size`. What is left over is dropped, and
/// the next epoch's shuffle gives it an equal chance.
#[derive(Clone, Copy, Debug)]
pub struct Epochs {
    pub key: Key,
    pub len: usize,
    pub size: usize,
}

impl Epochs {
    /// The places of sample number `index`, in random order.
    pub fn sample(self, index: u64) -> impl Iterator<Item = usize> {
        let samples = (self.len / self.size) as u64;
        let permutation = Permutation::new(self.key.with(index / samples), self.len);
        let start = (index % samples) as usize * self.size;
        (start..start + self.size).map(move |place| permutation.get(place))
    }
}
