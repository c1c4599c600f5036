//! A program with its inputs, and the means to write one briefly.

use std::collections::HashMap;

use half::bf16;
use lazygnn_compute::{Backend, Buffer, Element, Frame, Matrix, Op, Place, Precision, Rows, Slot};
use lazygnn_graph::Key;
use lazygnn_graph::packed::{self, BlockFields, Field, Span};

/// Fills outputs, and surrounds every matrix. It is a NaN that survives bf16 and that no arithmetic yields.
pub const POISON: f32 = f32::from_bits(0x7fd5_0000);

pub struct Case {
    pub precision: Precision,
    /// Shapes that must reach a certain path of a kernel scale with this.
    pub multiprocessors: usize,
    pub ops: Vec<Op>,
    pub words: Vec<u32>,
    pub spans: Vec<Span>,
    pub step: u64,
    /// What each buffer starts with.
    pub buffers: HashMap<Buffer, Vec<f32>>,
    /// Where new matrices lie.
    pub place: Place,
    random: Key,
}

impl Case {
    pub fn new(precision: Precision, multiprocessors: usize) -> Self {
        let (ops, words, spans, buffers) = Default::default();
        Self {
            precision,
            multiprocessors,
            ops,
            words,
            spans,
            step: 0,
            buffers,
            place: Place::Near,
            random: Key::new(1),
        }
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame { spans: &self.spans, key: Key::new(7), step: self.step }
    }

    /// Every buffer after one run, in a program that has a little room to spare.
    pub fn run(&self, backend: &mut impl Backend) -> HashMap<Buffer, Vec<f32>> {
        self.buffers.iter().for_each(|(&buffer, values)| backend.write(buffer, values).unwrap());
        let capacity: Vec<_> = self.spans.iter().map(|span| Span { start: 0, len: span.len + 3 }).collect();
        let program = backend.load(self.ops.clone(), &capacity).unwrap();
        let mut slot = backend.new_slot().unwrap();
        send(&mut slot, &self.words);
        backend.run(program, &mut slot, self.frame()).unwrap();
        let mut read = |buffer, len| backend.read(Matrix::at(buffer, 0, Rows::Fixed(1), len)).unwrap();
        let results = self.buffers.iter().map(|(&buffer, values)| (buffer, read(buffer, values.len()))).collect();
        backend.unload(program).unwrap();
        results
    }

    fn next(&mut self) -> Key {
        self.random = self.random.with(0);
        self.random
    }

    pub fn integers(&mut self, count: usize, bound: usize) -> Vec<u32> {
        (0..count).map(|_| self.next().below(bound as u64) as u32).collect()
    }

    /// Uniform from `low` to `high`.
    pub fn reals(&mut self, count: usize, low: f32, high: f32) -> Vec<f32> {
        (0..count).map(|_| low + (high - low) * self.next().unit()).collect()
    }

    pub fn field<T: bytemuck::Pod>(&mut self, values: &[T]) -> Field {
        self.spans.push(packed::append(&mut self.words, values));
        Field(self.spans.len() - 1)
    }

    /// A field of `count` integers below `bound`.
    pub fn picks(&mut self, count: usize, bound: usize) -> Field {
        let picks = self.integers(count, bound);
        self.field(&picks)
    }

    /// A row count that the frame gives.
    pub fn rows(&mut self, count: usize) -> Rows {
        Rows::Of(self.field(&vec![0u32; count]))
    }

    /// A sparse matrix with rows of these lengths, whose first offset is not zero.
    pub fn block(&mut self, lengths: &[usize], sources: usize) -> BlockFields {
        let mut offsets = vec![3];
        lengths.iter().for_each(|&length| offsets.push(offsets[offsets.len() - 1] + length as u32));
        let entries = offsets[lengths.len()] as usize;
        let weights = self.reals(entries, -1.0, 1.0);
        BlockFields {
            offsets: self.field(&offsets),
            columns: self.picks(entries, sources),
            weights: self.field(&weights),
        }
    }

    /// A strided view into poison.
    pub fn poisoned(&mut self, element: Element, rows: Rows, columns: usize) -> Matrix {
        let matrix =
            Matrix { stride: columns + 8, ..Matrix::at(Buffer::placed(element, self.place), 16, rows, columns) };
        self.buffers.insert(matrix.buffer, vec![POISON; matrix.end(&self.spans) + 2 * matrix.stride]);
        matrix
    }

    /// As [`Self::poisoned`], with random values inside the view.
    pub fn filled(&mut self, element: Element, rows: Rows, columns: usize, low: f32, high: f32) -> Matrix {
        let matrix = self.poisoned(element, rows, columns);
        for row in 0..rows.count(&self.spans) {
            let mut values = self.reals(columns, low, high);
            if element == Element::Bf16 {
                values.iter_mut().for_each(|value| *value = bf16::from_f32(*value).to_f32());
            }
            self.row_mut(matrix, row).copy_from_slice(&values);
        }
        matrix
    }

    pub fn row_mut(&mut self, matrix: Matrix, row: usize) -> &mut [f32] {
        &mut self.buffers.get_mut(&matrix.buffer).unwrap()[matrix.offset + row * matrix.stride..][..matrix.columns]
    }

    pub fn input(&mut self, rows: Rows, columns: usize) -> Matrix {
        self.filled(self.precision.element(), rows, columns, -1.0, 1.0)
    }

    pub fn output(&mut self, rows: Rows, columns: usize) -> Matrix {
        self.poisoned(self.precision.element(), rows, columns)
    }

    pub fn f32_row(&mut self, columns: usize) -> Matrix {
        self.filled(Element::F32, Rows::Fixed(1), columns, -1.0, 1.0)
    }
}

pub fn send(slot: &mut impl Slot, words: &[u32]) {
    slot.fill(&mut words.to_vec()).unwrap();
    slot.send().unwrap();
}
