//! The device memory behind buffers and graphs.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use half::bf16;
use lazygnn_graph::Operator;
use lazygnn_transfer::{Memory, Place, Result, Stream, Uploader};

use crate::{Buffer, Element, Footprint, Matrix};

pub struct DeviceOperator {
    host: Arc<Operator>,
    place: Place,
    /// Operators on the same graph share it.
    pub adjacency: Arc<Adjacency>,
    pub row_scale: Memory,
    pub column_scale: Option<Memory>,
}

pub struct Adjacency {
    pub offsets: Memory,
    pub neighbours: Memory,
    pub weights: Option<Memory>,
    pub largest_degree: usize,
}

pub struct Storage {
    stream: Arc<Stream>,
    uploader: Uploader,
    buffers: HashMap<Buffer, Memory>,
    /// The buffers that were written, and so outlive programs.
    kept: HashSet<Buffer>,
    operators: Vec<DeviceOperator>,
}

impl Storage {
    pub fn new(stream: &Arc<Stream>) -> Result<Self> {
        let (buffers, kept, operators) = Default::default();
        Ok(Self { stream: stream.clone(), uploader: Uploader::new(stream)?, buffers, kept, operators })
    }

    pub fn memory(&self, buffer: Buffer) -> &Memory {
        &self.buffers[&buffer]
    }

    /// The address of `buffer`'s first element. It changes when the buffer grows.
    pub fn address(&self, buffer: Buffer) -> u64 {
        self.buffers[&buffer].address()
    }

    pub fn operator(&self, operator: &Arc<Operator>, place: Place) -> &DeviceOperator {
        self.find(operator, place).expect("the operator was reserved")
    }

    fn find(&self, operator: &Arc<Operator>, place: Place) -> Option<&DeviceOperator> {
        self.operators.iter().find(|known| Arc::ptr_eq(&known.host, operator) && known.place == place)
    }

    /// Makes room for `len` elements, and notes in `moved` if the buffer had to move for that.
    pub fn reserve_buffer(&mut self, buffer: Buffer, len: usize, moved: &mut Vec<Buffer>) -> Result<()> {
        let bytes = len * buffer.element.bytes();
        match self.buffers.entry(buffer) {
            Entry::Vacant(place) => _ = place.insert(Memory::zeroed(buffer.place, &self.stream, bytes)?),
            Entry::Occupied(mut memory) if memory.get().bytes() < bytes => {
                memory.get_mut().grow(&self.stream, bytes)?;
                moved.push(buffer);
            }
            Entry::Occupied(_) => {}
        }
        Ok(())
    }

    /// Here and below, buffers that move are added to `moved`, even if the call then fails.
    pub fn reserve(&mut self, footprint: &Footprint, moved: &mut Vec<Buffer>) -> Result<()> {
        for (&buffer, &len) in &footprint.buffers {
            self.reserve_buffer(buffer, len, moved)?;
        }
        for &(ref operator, place) in &footprint.operators {
            if self.find(operator, place).is_none() {
                let uploaded = self.upload(operator, place)?;
                self.operators.push(uploaded);
            }
        }
        Ok(())
    }

    fn upload(&mut self, operator: &Arc<Operator>, place: Place) -> Result<DeviceOperator> {
        let graph = &operator.graph;
        let adjacency =
            match self.operators.iter().find(|known| Arc::ptr_eq(&known.host.graph, graph) && known.place == place) {
                Some(sibling) => sibling.adjacency.clone(),
                None => Arc::new(Adjacency {
                    offsets: self.uploader.allocate(place, graph.offsets())?,
                    neighbours: self.uploader.allocate(place, graph.all_neighbours())?,
                    weights: graph.weights().map(|weights| self.uploader.allocate(place, weights)).transpose()?,
                    largest_degree: graph.node_ids().map(|node| graph.degree(node)).max().unwrap_or(0),
                }),
            };
        let row_scale = self.uploader.allocate(place, &operator.row_scale)?;
        let column_scale =
            operator.column_scale.as_ref().map(|scale| self.uploader.allocate(place, scale)).transpose()?;
        Ok(DeviceOperator { host: operator.clone(), place, adjacency, row_scale, column_scale })
    }

    /// Makes `buffer` outlive programs.
    pub fn keep(&mut self, buffer: Buffer) {
        self.kept.insert(buffer);
    }

    pub fn write(&mut self, buffer: Buffer, start: usize, values: &[f32], moved: &mut Vec<Buffer>) -> Result<()> {
        self.reserve_buffer(buffer, start + values.len(), moved)?;
        match buffer.element {
            Element::F32 => self.uploader.copy(&self.buffers[&buffer], start, values),
            Element::Bf16 => self.uploader.copy_as_bf16(&self.buffers[&buffer], start, values),
        }
    }

    pub fn read(&self, matrix: Matrix) -> Result<Vec<f32>> {
        let (memory, len) = (&self.buffers[&matrix.buffer], matrix.end(&[]) - matrix.offset);
        if len == 0 {
            return Ok(Vec::new());
        }
        let values = match matrix.element() {
            Element::F32 => memory.download(&self.stream, matrix.offset, len)?,
            Element::Bf16 => memory.download(&self.stream, matrix.offset, len)?.into_iter().map(bf16::to_f32).collect(),
        };
        if matrix.stride == matrix.columns {
            return Ok(values);
        }
        Ok(values.chunks(matrix.stride).flat_map(|row| &row[..matrix.columns]).copied().collect())
    }

    /// Frees what is neither written nor `in_use`. No queued work may use it.
    pub fn keep_only(&mut self, in_use: &Footprint) {
        self.buffers.retain(|buffer, _| self.kept.contains(buffer) || in_use.buffers.contains_key(buffer));
        self.operators.retain(|known| in_use.has_operator(&known.host, known.place));
    }
}
