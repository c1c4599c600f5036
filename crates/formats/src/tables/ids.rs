//! Finding a node by the id that the user gave it.

use bytemuck::{Pod, Zeroable};
use lazygnn_graph::{Key, NodeId, Pages, plain_id, prefetch};
use twox_hash::XxHash3_128;

use super::cell::{Cell, EXACT_FLOAT};
use super::chunk::Row;
use super::pairs;
use crate::error::Result;

/// How many lookups ahead a slot is asked for.
const PREFETCH_DISTANCE: usize = 48;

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
            Cell::Text(text) => Some(match pairs::number(text.as_bytes()) {
                Some((value, [])) => Self::of_number(value as i64),
                _ => Self::of_text(&plain_id(text)),
            }),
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
    pub fn of_number(value: i64) -> Self {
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

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    id: Id,
    /// The node's number plus 1, or 0 in an empty slot.
    node: u32,
}

pub struct Index {
    lookup: Lookup,
    nodes: usize,
}

enum Lookup {
    /// The ids are the nodes' numbers.
    Numbered,
    /// [`Slot::node`] for each whole number up to the highest id.
    Direct(Pages<u32>),
    /// Open-addressed, and at most half full.
    Hashed(Pages<Slot>),
}

impl Index {
    pub fn numbered(nodes: usize) -> Self {
        Self { lookup: Lookup::Numbered, nodes }
    }

    pub fn hashed(capacity: usize) -> Self {
        Self { lookup: Lookup::Hashed(Pages::zeroed(2 * capacity + 2)), nodes: 0 }
    }

    /// Trades the hash table for a plain one where that is no larger. No ids may be inserted afterwards.
    pub fn settle(&mut self) {
        let Lookup::Hashed(slots) = &self.lookup else { return };
        let used = || slots.iter().filter(|slot| slot.node > 0);
        let room = (size_of_val(&slots[..]) / size_of::<u32>()) as u64;
        let highest = used()
            .try_fold(0, |highest, &Slot { id, .. }| (id.high == 0 && id.low < room).then(|| id.low.max(highest)));
        if let Some(highest) = highest {
            let mut nodes = Pages::zeroed(highest as usize + 1);
            used().for_each(|slot| nodes[slot.id.low as usize] = slot.node);
            self.lookup = Lookup::Direct(nodes);
        }
    }

    pub fn nodes(&self) -> usize {
        self.nodes
    }

    pub fn is_numbered(&self) -> bool {
        matches!(self.lookup, Lookup::Numbered)
    }

    /// Makes `id` the next node, unless it is one already. The caller keeps the count within the limit.
    pub fn insert(&mut self, id: Id) -> bool {
        let Lookup::Hashed(slots) = &mut self.lookup else { panic!("the nodes are settled") };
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
        match &self.lookup {
            Lookup::Hashed(slots) => slots[probe(slots, id)].node.checked_sub(1).map(NodeId),
            Lookup::Direct(nodes) => nodes.get(id.low as usize).filter(|_| id.high == 0)?.checked_sub(1).map(NodeId),
            Lookup::Numbered => (id.high == 0 && id.low < self.nodes as u64).then_some(NodeId(id.low as u32)),
        }
    }

    /// The nodes, or the place of the first id that is none.
    pub fn find_all(&self, ids: &[Id]) -> Result<Vec<NodeId>, usize> {
        let mut nodes = Vec::with_capacity(ids.len());
        for (place, &id) in ids.iter().enumerate() {
            match (&self.lookup, ids.get(place + PREFETCH_DISTANCE)) {
                (Lookup::Hashed(slots), Some(&ahead)) => prefetch(&slots[home(slots, ahead)]),
                (Lookup::Direct(nodes), Some(ahead)) => prefetch(nodes.as_ptr().wrapping_add(ahead.low as usize)),
                _ => {}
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
