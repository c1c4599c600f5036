//! Sorting edges into rows as they arrive from many threads.
//!
//! Writing each edge straight to its row would miss the cache every time. So entries first go to buckets of
//! neighbouring rows, in five or six bytes each, and then every bucket is sorted within the cache and freed.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::memory::{NoRoom, release};
use crate::{Csr, Direction, NodeId, Pages, Repairs};

const USUAL_BUCKETS: usize = 1024;
/// How many bits of a row's number may be left to its bucket.
const ROW_BITS: std::ops::RangeInclusive<u32> = 6..=15;
const SHELF_BUCKETS: usize = 64;
const RADIX_BITS: u32 = 11;
/// Keys are stored in fewer bytes than this, but are read and written whole, so each run has this many to spare.
const KEY_BYTES: usize = size_of::<u64>();

/// An entry's key is `(row in the bucket, column, whether it was given)`. An entry that was not given is a mirror.
pub struct EdgeSorter {
    nodes: usize,
    direction: Direction,
    row_bits: u32,
    column_bits: u32,
    shelves: Vec<Mutex<Shelf>>,
}

/// Neighbouring buckets share their memory, so that it can come in huge pages and go back to the system at once.
#[derive(Default)]
struct Shelf {
    /// Each is at least twice the one before.
    slabs: Vec<Pages<u8>>,
    /// How much of the last slab is taken.
    used: usize,
    /// For each batch of edges, its slab and the bounds there of each bucket's keys.
    runs: Vec<(usize, Vec<usize>)>,
}

impl Shelf {
    /// Takes the keys that lie between the first and the last of `bounds`.
    fn put(&mut self, keys: &[u8], bounds: &[usize]) -> Result<(), NoRoom> {
        let keys = &keys[bounds[0]..bounds[bounds.len() - 1]];
        let (capacity, needed) = (self.slabs.last().map_or(0, |slab| slab.len()), keys.len() + KEY_BYTES);
        if self.used + needed > capacity {
            self.slabs.push(Pages::bulk(needed.max(2 * capacity).next_power_of_two())?);
            self.used = 0;
        }
        let slab = self.slabs.len() - 1;
        self.slabs[slab].write(self.used, keys);
        self.runs.push((slab, bounds.iter().map(|bound| bound - bounds[0] + self.used).collect()));
        self.used += keys.len();
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.runs.iter().map(|(_, bounds)| bounds[bounds.len() - 1] - bounds[0]).sum()
    }

    fn gather(&self, bucket: usize, width: usize, keys: &mut Vec<u64>) {
        keys.clear();
        let mask = u64::MAX >> (8 * (KEY_BYTES - width));
        for (slab, bounds) in &self.runs {
            let slab = &self.slabs[*slab][..];
            let key = |start| u64::from_le(bytemuck::pod_read_unaligned(&slab[start..][..KEY_BYTES])) & mask;
            keys.extend((bounds[bucket]..bounds[bucket + 1]).step_by(width).map(key));
        }
    }
}

/// What one bucket came to.
#[derive(Default)]
struct Rows {
    columns: Vec<NodeId>,
    repairs: Repairs,
}

impl EdgeSorter {
    pub fn new(nodes: usize, direction: Direction) -> Self {
        let row_bits = (nodes / USUAL_BUCKETS).max(1).ilog2().clamp(*ROW_BITS.start(), *ROW_BITS.end());
        let shelves = (0..nodes.div_ceil(SHELF_BUCKETS << row_bits)).map(|_| Mutex::default()).collect();
        Self { nodes, direction, row_bits, column_bits: nodes.next_power_of_two().ilog2(), shelves }
    }

    /// The bytes that a stored key takes.
    fn width(&self) -> usize {
        (self.row_bits + self.column_bits + 1).div_ceil(8) as usize
    }

    /// Takes `[source, target]` pairs, best some tens of thousands at a time. Panics if an end is not a node.
    pub fn add(&self, edges: &[[NodeId; 2]]) -> Result<(), NoRoom> {
        let highest = edges.as_flattened().iter().map(|end| end.0).max();
        assert!(highest.is_none_or(|highest| (highest as usize) < self.nodes), "every end is a node");
        let (buckets, width) = (self.shelves.len() * SHELF_BUCKETS, self.width());
        let mut bounds = vec![0; buckets + 1];
        self.each_entry(edges, |bucket, _| bounds[bucket + 1] += width);
        (0..buckets).for_each(|bucket| bounds[bucket + 1] += bounds[bucket]);
        // Buckets lie apart while they fill, as writing a whole key spills past its place.
        let mut cursors: Vec<_> = (0..buckets).map(|bucket| bounds[bucket] + bucket * KEY_BYTES).collect();
        let mut keys = vec![0; bounds[buckets] + buckets * KEY_BYTES];
        self.each_entry(edges, |bucket, key| {
            keys[cursors[bucket]..][..KEY_BYTES].copy_from_slice(&key.to_le_bytes());
            cursors[bucket] += width;
        });
        (0..buckets)
            .for_each(|bucket| keys.copy_within(bounds[bucket] + bucket * KEY_BYTES..cursors[bucket], bounds[bucket]));
        for (shelf, bounds) in self.shelves.iter().zip(bounds.windows(SHELF_BUCKETS + 1).step_by(SHELF_BUCKETS)) {
            shelf.lock().expect("no thread panics with a shelf").put(&keys, bounds)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn each_entry(&self, edges: &[[NodeId; 2]], mut visit: impl FnMut(usize, u64)) {
        let mut entry = |row: NodeId, column: NodeId, given: u64| {
            let low_row = u64::from(row.0) & ((1 << self.row_bits) - 1);
            visit(row.index() >> self.row_bits, (low_row << self.column_bits | u64::from(column.0)) << 1 | given);
        };
        for &[source, target] in edges {
            entry(target, source, 1);
            if self.direction == Direction::Undirected {
                entry(source, target, 0);
            }
        }
    }

    /// The same graph, in whatever order the edges came.
    pub fn finish(mut self) -> Result<(Csr, Repairs), NoRoom> {
        let shelves = std::mem::take(&mut self.shelves).into_iter().map(Mutex::into_inner);
        let shelves: Vec<_> = shelves.map(|shelf| shelf.expect("no thread panics with a shelf")).collect();
        let mut offsets = Pages::<u64>::zeroed(self.nodes + 1);
        let mut neighbours = Pages::bulk(shelves.iter().map(Shelf::bytes).sum::<usize>() / self.width())?;
        let (mut repairs, mut unfilled) = (Repairs::default(), &mut neighbours[..]);
        let shelf_rows = SHELF_BUCKETS << self.row_bits;
        for (number, (shelf, degrees)) in shelves.into_iter().zip(offsets[1..].chunks_mut(shelf_rows)).enumerate() {
            let sorted: Vec<_> = (degrees.par_chunks_mut(1 << self.row_bits).enumerate())
                .map_init(<[Vec<u64>; 2]>::default, |[keys, scratch], (bucket, degrees)| {
                    shelf.gather(bucket, self.width(), keys);
                    sort_above_flag(keys, scratch, self.row_bits + self.column_bits);
                    self.merge(keys, number * shelf_rows + (bucket << self.row_bits), degrees)
                })
                .collect();
            drop(shelf);
            let mut place = |rows: &Rows| unfilled.split_off_mut(..rows.columns.len()).expect("merging adds nothing");
            let places: Vec<_> = sorted.iter().map(&mut place).collect();
            places.into_par_iter().zip(&sorted).for_each(|(place, rows)| {
                place.copy_from_slice(&rows.columns);
                release(place);
            });
            for Rows { repairs: own, .. } in sorted {
                repairs.repeats += own.repeats;
                repairs.self_loops += own.self_loops;
                repairs.mirrored += own.mirrored;
            }
        }
        (0..self.nodes).for_each(|node| offsets[node + 1] += offsets[node]);
        Ok((Csr::new(offsets, neighbours, None), repairs))
    }

    /// Keeps one of each run of equal entries, and no self loop.
    fn merge(&self, keys: &[u64], first_row: usize, degrees: &mut [u64]) -> Rows {
        let mut rows = Rows { columns: Vec::with_capacity(keys.len()), ..Rows::default() };
        for same in keys.chunk_by(|a, b| a >> 1 == b >> 1) {
            let (row, column) =
                ((same[0] >> 1 >> self.column_bits) as usize, same[0] >> 1 & ((1 << self.column_bits) - 1));
            let given = if let [only] = same { only & 1 } else { same.iter().map(|key| key & 1).sum() } as usize;
            rows.repairs.repeats += given.saturating_sub(1);
            if first_row + row == column as usize {
                rows.repairs.self_loops += 1;
            } else {
                rows.repairs.mirrored += usize::from(given == 0);
                rows.columns.push(NodeId(column as u32));
                degrees[row] += 1;
            }
        }
        rows
    }
}

/// A radix sort on the `bits` bits above the lowest.
fn sort_above_flag(keys: &mut Vec<u64>, scratch: &mut Vec<u64>, bits: u32) {
    if keys.len() < 1 << RADIX_BITS {
        return keys.sort_unstable();
    }
    scratch.resize(keys.len(), 0);
    for shift in (1..=bits).step_by(RADIX_BITS as usize) {
        let digit = |key: u64| (key >> shift) as usize % (1 << RADIX_BITS);
        let mut cursors = [0; 1 << RADIX_BITS];
        keys.iter().for_each(|&key| cursors[digit(key)] += 1);
        cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let sorted = &mut scratch[..];
        for &key in keys.iter() {
            sorted[cursors[digit(key)]] = key;
            cursors[digit(key)] += 1;
        }
        std::mem::swap(keys, scratch);
    }
}
