//! Counter-based randomness: every value is a function of the path that names it, so no generator has state.
//! The CUDA kernels repeat this arithmetic bit for bit.

/// A point in the tree of random values: `Key::new(seed).with(sample).with(layer).with(node)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    /// The child numbered `counter`: that output of the SplitMix64 stream which starts here.
    #[inline(always)]
    pub fn with(self, counter: u64) -> Self {
        let x = self.0.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// Uniform in `0..bound`.
    #[inline(always)]
    pub fn below(self, bound: u64) -> u64 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform in `[0, 1)`.
    #[inline(always)]
    pub fn unit(self) -> f32 {
        (self.0 >> 40) as f32 / (1 << 24) as f32
    }

    pub fn shuffle<T>(self, values: &mut [T]) {
        for last in (1..values.len()).rev() {
            values.swap(last, self.with(last as u64).below(last as u64 + 1) as usize);
        }
    }
}

/// A random order of `0..len` whose entries are computed one at a time, with no table.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    key: Key,
    len: u64,
    half_bits: u32,
}

impl Permutation {
    pub fn new(key: Key, len: usize) -> Self {
        // A Feistel network mixes narrow halves poorly, so small ranges walk through a wider one.
        let half_bits = len.next_power_of_two().trailing_zeros().div_ceil(2).max(4);
        Self { key, len: len as u64, half_bits }
    }

    pub fn get(&self, index: usize) -> usize {
        assert!((index as u64) < self.len, "index {index} is outside a permutation of {}", self.len);
        let mask = (1 << self.half_bits) - 1;
        let mut value = index as u64;
        loop {
            let (mut left, mut right) = (value >> self.half_bits, value & mask);
            for round in 0..6 {
                (left, right) = (right, left ^ (self.key.with(right << 3 | round).0 & mask));
            }
            value = left << self.half_bits | right;
            if value < self.len {
                return value as usize;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permutation_visits_every_index_once() {
        for len in [1, 2, 5, 256, 257, 5000] {
            let permutation = Permutation::new(Key::new(3), len);
            let mut seen: Vec<_> = (0..len).map(|index| permutation.get(index)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }

    #[test]
    fn a_permutation_starts_with_every_pair_equally_often() {
        let mut counts = [[0; 5]; 5];
        for seed in 0..20_000 {
            let permutation = Permutation::new(Key::new(seed), 5);
            counts[permutation.get(0)][permutation.get(1)] += 1;
        }
        for (first, row) in counts.iter().enumerate() {
            for (second, count) in row.iter().enumerate() {
                assert!(first == second || (870..1130).contains(count), "{counts:?}");
            }
        }
    }
}
