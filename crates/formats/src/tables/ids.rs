//! Finding a node by the id that the user gave it.

use bytemuck::{Pod, Zeroable};
use lazygnn_graph::{Key, NodeId, Pages, plain_id, prefetch};
use twox_hash::XxHash3_128;

use super::cell::{Cell, EXACT_FLOAT};
use super::chunk::Row;
use crate::error::Result;

/// How many lookups ahead a slot is asked for.
const PREFETCH_DISTANCE: usize = 16;

/// A whole number itself, or a 95-bit hash of other text, so that a lookup touches one cache line. Among a billion
/// ids, the odds that any two share a hash are about 1 in 10^11.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Id {
    low: u64,
    /// 0 for a whole number.
    high: u32,
}

impl Id {
    #[inline(always)]
    pub fn of(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Text(text) => Some(whole(text).map_or_else(|| Self::of_text(&plain_id(text)), Self::of_number)),
            Cell::Int(value) => Some(Self::of_number(value)),
            Cell::Float(value) => (value.abs() < EXACT_FLOAT).then(|| Self::of_text(&(value + 0.0).to_string())),
            Cell::Blank | Cell::List(_) => None,
        }
    }

    #[inline(always)]
    pub fn in_row(row: &Row, column: usize) -> Result<Self> {
        Self::of(row.cell(column)).ok_or_else(|| match row.cell(column) {
            Cell::Float(_) => row.refuse(column, "is too large to be an exact id; store ids as integers or text"),
            _ => row.refuse(column, "is not an id"),
        })
    }

    #[inline(always)]
    fn of_number(value: i64) -> Self {
        Self { low: value as u64, high: 0 }
    }

    fn of_text(text: &str) -> Self {
        if let Some(value) = text.parse().ok().filter(|value: &i64| value.to_string() == text) {
            return Self::of_number(value);
        }
        let hash = XxHash3_128::oneshot(text.as_bytes());
        Self { low: hash as u64, high: (hash >> 64) as u32 | 1 }
    }
}

/// The usual id: a few digits, without a leading zero.
#[inline(always)]
fn whole(text: &str) -> Option<i64> {
    let digits = text.as_bytes();
    if digits.len() > 18 || matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0')))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    id: Id,
    /// The node's number plus 1, or 0 in an empty slot.
    node: u32,
}

/// An open-addressed table that is at most half full. Without slots, the ids are the nodes' numbers.
pub struct Index {
    slots: Option<Pages<Slot>>,
    nodes: usize,
}

impl Index {
    pub fn numbered(nodes: usize) -> Self {
        Self { slots: None, nodes }
    }

    pub fn with_capacity(nodes: usize) -> Self {
        Self { slots: Some(Pages::zeroed(2 * nodes + 2)), nodes: 0 }
    }

    pub fn nodes(&self) -> usize {
        self.nodes
    }

    pub fn is_numbered(&self) -> bool {
        self.slots.is_none()
    }

    /// Makes `id` the next node, unless it is one already. The caller keeps the count within the limit.
    pub fn insert(&mut self, id: Id) -> bool {
        let slots = self.slots.as_mut().expect("numbered nodes are all known");
        if 2 * (self.nodes + 1) > slots.len() {
            let old = std::mem::replace(slots, Pages::zeroed(2 * slots.len()));
            for slot in old.iter().filter(|slot| slot.node > 0) {
                let place = probe(slots, slot.id);
                slots[place] = *slot;
            }
        }
        let place = probe(slots, id);
        let is_new = slots[place].node == 0;
        if is_new {
            self.nodes += 1;
            slots[place] = Slot { id, node: self.nodes as u32 };
        }
        is_new
    }

    #[inline(always)]
    pub fn find(&self, id: Id) -> Option<NodeId> {
        match &self.slots {
            Some(slots) => slots[probe(slots, id)].node.checked_sub(1).map(NodeId),
            None => (id.high == 0 && id.low < self.nodes as u64).then_some(NodeId(id.low as u32)),
        }
    }

    /// The nodes, or the place of the first id that is none.
    pub fn find_all(&self, ids: &[Id]) -> Result<Vec<NodeId>, usize> {
        let mut nodes = Vec::with_capacity(ids.len());
        for (place, &id) in ids.iter().enumerate() {
            if let (Some(slots), Some(&ahead)) = (&self.slots, ids.get(place + PREFETCH_DISTANCE)) {
                prefetch(&slots[home(slots, ahead)]);
            }
            nodes.push(self.find(id).ok_or(place)?);
        }
        Ok(nodes)
    }
}

#[inline(always)]
fn home(slots: &[Slot], id: Id) -> usize {
    Key(id.low).with(0).below(slots.len() as u64) as usize
}

/// The slot that holds `id`, or the empty one that would.
#[inline(always)]
fn probe(slots: &[Slot], id: Id) -> usize {
    let mut place = home(slots, id);
    while slots[place].node > 0 && slots[place].id != id {
        place = if place + 1 == slots.len() { 0 } else { place + 1 };
    }
    place
}
