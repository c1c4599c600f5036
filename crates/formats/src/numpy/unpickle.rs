//! Finds arrays, sparse matrices and neighbour lists in a pickle's recorded calls.

use std::path::Path;

use lazygnn_graph::NodeId;
use npyz::{DType, Order};

use super::array::{Array, Header};
use super::pickle::{Global, Kind, Pickle, Value};
use super::source::Source;
use super::sparse::{Layout, SparseMatrix};
use crate::error::{Origin, Result};
use crate::limits;

pub struct PickleFile {
    pub origin: Origin,
    bytes: Vec<u8>,
}

impl PickleFile {
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::file(path.to_owned())?;
        if source.len > limits::PICKLE_BYTES {
            return Err(source.origin.invalid(format!("is a pickle of more than {} bytes", limits::PICKLE_BYTES)));
        }
        Ok(Self { bytes: source.front(source.len as usize)?, origin: source.origin })
    }

    pub fn array(&self) -> Result<Array> {
        let pickle = self.parse()?;
        array(&pickle, pickle.root, self.origin.clone())
    }

    pub fn sparse_matrix(&self) -> Result<SparseMatrix> {
        let pickle = self.parse()?;
        let matrix = pickle.object(pickle.root, Kind::Call(Global::CsrMatrix));
        let fields = matrix.and_then(|matrix| pickle.mapping(matrix.state));
        let fields = fields.ok_or_else(|| self.origin.invalid("does not hold a SciPy CSR matrix"))?;
        let field = |name: &str| {
            let found = fields.iter().find(|[key, _]| *key == Value::Bytes(name.as_bytes()));
            found.map_or(Value::None, |&[_, value]| value)
        };
        let part = |name| array(&pickle, field(name), self.origin.part(name));
        let shape = integers(&pickle, field("_shape")).ok_or_else(|| self.origin.invalid("has no valid shape"))?;
        let layout = Layout::Rows { offsets: part("indptr")?, columns: part("indices")? };
        SparseMatrix::new(self.origin.clone(), &shape, layout, part("data")?)
    }

    /// The edges of a dictionary from each node to its neighbours.
    pub fn edges(&self) -> Result<Vec<(NodeId, NodeId)>> {
        let pickle = self.parse()?;
        let malformed = || self.origin.invalid("does not hold a dictionary from node ids to lists of node ids");
        let mut edges = Vec::new();
        for &[node, list] in pickle.mapping(pickle.root).ok_or_else(malformed)? {
            let (node, list) = integer(node).zip(integers(&pickle, list)).ok_or_else(malformed)?;
            edges.extend(list.into_iter().map(|neighbour| (NodeId(node), NodeId(neighbour))));
            // Only by referring to one list again and again can a pickle hold more edges than bytes.
            if edges.len() > self.bytes.len() {
                return Err(self.origin.invalid("repeats its lists to more edges than it has bytes"));
            }
        }
        Ok(edges)
    }

    fn parse(&self) -> Result<Pickle<'_>> {
        Pickle::parse(&self.bytes).map_err(|cause| self.origin.invalid(cause))
    }
}

fn array(pickle: &Pickle, value: Value, origin: Origin) -> Result<Array> {
    let (header, bytes) = array_state(pickle, value).ok_or_else(|| origin.invalid("does not hold a NumPy array"))?;
    Array::new(header, Source::memory(origin, bytes))
}

/// `ndarray.__setstate__` takes a version, the shape, the dtype, whether the order is Fortran's, and the bytes.
fn array_state<'a>(pickle: &Pickle<'a>, value: Value) -> Option<(Header, &'a [u8])> {
    let state = pickle.sequence(pickle.object(value, Kind::Call(Global::Reconstruct))?.state)?;
    let &[_, shape, dtype, Value::Bool(fortran), Value::Bytes(bytes)] = state else { return None };
    let dtype = pickle.object(dtype, Kind::Call(Global::Dtype))?;
    let &[Value::Bytes(code), ..] = pickle.sequence(dtype.arguments)? else { return None };
    let &[_, Value::Bytes(byte_order), ..] = pickle.sequence(dtype.state)? else { return None };
    let dtype = DType::Plain(str::from_utf8(&[byte_order, code].concat()).ok()?.parse().ok()?);
    let order = if fortran { Order::Fortran } else { Order::C };
    Some((Header { dtype, shape: integers(pickle, shape)?, order, len: 0 }, bytes))
}

fn integer<T: TryFrom<i64>>(value: Value) -> Option<T> {
    if let Value::Int(value) = value { value.try_into().ok() } else { None }
}

fn integers<T: TryFrom<i64>>(pickle: &Pickle, value: Value) -> Option<Vec<T>> {
    pickle.sequence(value)?.iter().copied().map(integer).collect()
}
