//! Every parameter lies in one padded array, so that an optimiser step is one operation.

use std::ops::Range;

use lazygnn_graph::Key;

use super::architecture::Width;
use super::layer::Norm;
use crate::{Backend, Buffer, Element, Matrix, Result, Rows};

/// A parameter without padding. A weight matrix has the shape `[outputs, inputs]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Debug, thiserror::Error)]
#[error("the model needs a tensor `{name}` of shape {shape:?}")]
pub struct TensorMismatch {
    name: String,
    shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub value: Matrix,
    pub gradient: Matrix,
}

#[derive(Clone, Copy)]
pub enum Initial {
    Zero,
    One,
    /// Within this distance of zero.
    Uniform(f32),
}

/// Where one tensor lies. It is stored as `[inputs, outputs]`, or as one row.
#[derive(Clone)]
struct Entry {
    name: String,
    offset: usize,
    inputs: Option<usize>,
    outputs: Width,
    initial: Initial,
}

impl Entry {
    fn shape(&self) -> Vec<usize> {
        std::iter::once(self.outputs.values).chain(self.inputs).collect()
    }

    /// Each value's place in the array, in the tensor's order.
    fn places(&self) -> impl Iterator<Item = usize> {
        let inputs =
            move |output| (0..self.inputs.unwrap_or(1)).map(move |input| input * self.outputs.columns + output);
        (self.offset..self.offset + self.outputs.values).flat_map(inputs)
    }
}

#[derive(Clone)]
pub struct Parameters {
    pub element: Element,
    master: Buffer,
    /// What products read: the master weights, or their copy in bf16.
    working: Buffer,
    gradients: Buffer,
    entries: Vec<Entry>,
    len: usize,
}

impl Parameters {
    pub fn new(element: Element) -> Self {
        let master = Buffer::new(Element::F32);
        let working = if element == Element::F32 { master } else { Buffer::new(element) };
        Self { element, master, working, gradients: Buffer::new(Element::F32), entries: Vec::new(), len: 0 }
    }

    /// One matrix for each name, stacked so that a single product applies them all. They start as Glorot's do.
    pub fn weights(&mut self, names: Vec<String>, input: Width, output: Width) -> Parameter {
        let stack = self.parameter(self.working, names.len() * input.columns, output);
        let initial = Initial::Uniform((6.0 / (names.len() * input.values + output.values) as f32).sqrt());
        for name in names {
            self.entries.push(Entry { name, offset: self.len, inputs: Some(input.values), outputs: output, initial });
            self.len += input.columns * output.columns;
        }
        stack
    }

    pub fn row(&mut self, name: String, output: Width, initial: Initial) -> Parameter {
        let row = self.parameter(self.master, 1, output);
        self.entries.push(Entry { name, offset: self.len, inputs: None, outputs: output, initial });
        self.len += output.columns;
        row
    }

    pub fn norm(&mut self, name: &str, output: Width) -> Norm {
        Norm {
            scale: self.row(format!("{name}.weight"), output, Initial::One),
            shift: self.row(format!("{name}.bias"), output, Initial::Zero),
        }
    }

    fn parameter(&self, values: Buffer, rows: usize, output: Width) -> Parameter {
        let view = |buffer| Matrix::at(buffer, self.len, Rows::Fixed(rows), output.columns);
        Parameter { value: view(values), gradient: view(self.gradients) }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.len
    }

    pub fn count(&self) -> usize {
        self.entries.iter().map(|entry| entry.shape().iter().product::<usize>()).sum()
    }

    pub fn master(&self, range: Range<usize>) -> Matrix {
        Matrix::at(self.master, range.start, Rows::Fixed(1), range.len())
    }

    pub fn gradients(&self, range: Range<usize>) -> Matrix {
        Matrix { buffer: self.gradients, ..self.master(range) }
    }

    pub fn working_copy(&self, range: Range<usize>) -> Option<Matrix> {
        (self.working != self.master).then(|| Matrix { buffer: self.working, ..self.master(range) })
    }

    pub fn write(&self, backend: &mut impl Backend, weights: &[f32]) -> Result<()> {
        assert_eq!(weights.len(), self.len, "these weights belong to another model");
        backend.write(self.master, weights)?;
        self.working_copy(self.all()).map_or(Ok(()), |copy| backend.write(copy.buffer, weights))
    }

    /// Padding starts at zero and gets no gradient, so it stays there.
    pub fn initial(&self, key: Key) -> Vec<f32> {
        let mut weights = vec![0.0; self.len];
        for (number, entry) in self.entries.iter().enumerate() {
            let key = key.with(number as u64);
            for (index, place) in entry.places().enumerate() {
                weights[place] = match entry.initial {
                    Initial::Zero => 0.0,
                    Initial::One => 1.0,
                    Initial::Uniform(bound) => bound * (2.0 * key.with(index as u64).unit() - 1.0),
                };
            }
        }
        weights
    }

    pub fn to_tensors(&self, weights: &[f32]) -> Vec<Tensor> {
        let tensor = |entry: &Entry| Tensor {
            name: entry.name.clone(),
            shape: entry.shape(),
            values: entry.places().map(|place| weights[place]).collect(),
        };
        self.entries.iter().map(tensor).collect()
    }

    pub fn pack(&self, tensors: &[Tensor]) -> std::result::Result<Vec<f32>, TensorMismatch> {
        let mut weights = vec![0.0; self.len];
        for entry in &self.entries {
            let (name, shape) = (entry.name.clone(), entry.shape());
            let tensor = tensors.iter().find(|tensor| tensor.name == name && tensor.shape == shape);
            let values = &tensor.ok_or(TensorMismatch { name, shape })?.values;
            entry.places().zip(values).for_each(|(place, &value)| weights[place] = value);
        }
        Ok(weights)
    }
}
