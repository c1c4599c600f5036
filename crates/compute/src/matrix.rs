//! Names for a back end's memory. They own nothing, so programs can be written and sized before any is allocated.

use std::sync::atomic::{AtomicU64, Ordering};

use lazygnn_graph::packed::{Field, Span};
pub use lazygnn_transfer::Place;

use crate::cpu::round_to_bf16 as round;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F32,
    Bf16,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }

    /// Appends an even number of `values` to a batch's words, rounded to this element.
    pub fn pack(self, values: &[f32], words: &mut Vec<u32>) {
        match self {
            Self::F32 => words.extend_from_slice(bytemuck::cast_slice(values)),
            Self::Bf16 => words.extend(values.as_chunks().0.iter().map(|&[low, high]| round(high) | round(low) >> 16)),
        }
    }
}

/// One allocation. A back end makes it, zeroed, as large as the programs that use it need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    id: u64,
    pub element: Element,
    pub place: Place,
}

impl Buffer {
    pub fn new(element: Element) -> Self {
        Self::placed(element, Place::Near)
    }

    /// A far buffer is read at random only as the source of a sparse product or a gather. Any other operation should
    /// take a chunk of it at a time.
    pub fn placed(element: Element, place: Place) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), element, place }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    Fixed(usize),
    /// As many as this field has words, in the frame at hand.
    Of(Field),
}

impl Rows {
    pub fn count(self, spans: &[Span]) -> usize {
        match self {
            Self::Fixed(rows) => rows,
            Self::Of(field) => spans[field.0].len,
        }
    }
}

/// A row-major view. `offset`, `columns` and `stride` count elements and are multiples of 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub buffer: Buffer,
    pub offset: usize,
    pub rows: Rows,
    pub columns: usize,
    pub stride: usize,
}

impl Matrix {
    /// A view of a new buffer.
    pub fn new(element: Element, rows: Rows, columns: usize) -> Self {
        Self::at(Buffer::new(element), 0, rows, columns)
    }

    pub fn at(buffer: Buffer, offset: usize, rows: Rows, columns: usize) -> Self {
        assert!(columns > 0 && (columns | offset).is_multiple_of(8), "{columns} columns at {offset} are not padded");
        Self { buffer, offset, rows, columns, stride: columns }
    }

    pub fn element(self) -> Element {
        self.buffer.element
    }

    pub fn is_far(self) -> bool {
        self.buffer.place == Place::Far
    }

    pub fn with_rows(self, rows: Rows) -> Self {
        Self { rows, ..self }
    }

    pub fn row_range(self, start: usize, len: usize) -> Self {
        Self { offset: self.offset + start * self.stride, rows: Rows::Fixed(len), ..self }
    }

    pub fn column_range(self, start: usize, len: usize) -> Self {
        assert!((start | len).is_multiple_of(8) && start + len <= self.columns, "columns {start}+{len} of {self:?}");
        Self { offset: self.offset + start, columns: len, ..self }
    }

    /// How many elements the buffer needs to hold this view.
    pub fn end(self, spans: &[Span]) -> usize {
        self.offset + self.rows.count(spans).checked_sub(1).map_or(0, |last| last * self.stride + self.columns)
    }
}
