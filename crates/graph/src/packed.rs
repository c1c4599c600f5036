//! A batch travels as one run of 32-bit words, so that it crosses to a device in one copy.
//! A table of [`Span`]s says where each array lies, and a [`Field`] names one place in that table.

use bytemuck::Pod;

/// The most fields that a table may have: it must fit a CUDA kernel's parameters.
pub const MAX_FIELDS: usize = 240;

/// `len` words from `start`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub fn prefix(self, len: usize) -> Self {
        assert!(len <= self.len, "a prefix of {len} words from {}", self.len);
        Self { len, ..self }
    }

    pub fn of<T: Pod>(self, words: &[u32]) -> &[T] {
        bytemuck::cast_slice(&words[self.start..][..self.len])
    }
}

/// An index into a table of spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field(pub usize);

/// A weighted sparse matrix in compressed rows: `u32` offsets (one more than rows), `u32` columns and `f32` weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockFields {
    pub offsets: Field,
    pub columns: Field,
    pub weights: Field,
}

impl BlockFields {
    pub const FIELDS: usize = 3;

    pub const fn starting_at(first: usize) -> Self {
        Self { offsets: Field(first), columns: Field(first + 1), weights: Field(first + 2) }
    }
}

/// Appends `values` to `words` at a multiple of 16 bytes.
pub fn append<T: Pod>(words: &mut Vec<u32>, values: &[T]) -> Span {
    words.resize(words.len().next_multiple_of(4), 0);
    let start = words.len();
    words.extend_from_slice(bytemuck::cast_slice(values));
    Span { start, len: words.len() - start }
}
