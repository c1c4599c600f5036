//! Sorting edges into rows as they arrive from many threads.
//!
//! Writing each edge straight to its row would miss the cache every time. So entries first go to buckets of
//! neighbouring rows, six bytes each, and then every bucket is sorted within the cache and freed.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::{Csr, Direction, NodeId, Pages, Repairs};

const USUAL_BUCKETS: usize = 1024;
/// How many bits of a row's number may be left to its bucket. With a column and a flag, that makes six bytes.
const ROW_BITS: std::ops::RangeInclusive<u32> = 6..=15;
const FIRST_SLAB_ENTRIES: usize = 1 << 13;
const RADIX_BITS: u32 = 11;

/// The low bytes of `(row in the bucket, column, whether it was given)`. An entry that was not given is a mirror.
type Entry = [u8; 6];

pub struct EdgeSorter {
    nodes: usize,
    direction: Direction,
    row_bits: u32,
    column_bits: u32,
    buckets: Vec<Mutex<Bucket>>,
}

/// Slabs are mappings, so that freeing them gives their memory back to the system. Each is twice the one before.
#[derive(Default)]
struct Bucket {
    slabs: Vec<Pages<Entry>>,
    /// Unused places in the last slab.
    room: usize,
    len: usize,
}

impl Bucket {
    fn extend(&mut self, mut entries: &[Entry]) {
        self.len += entries.len();
        while !entries.is_empty() {
            if self.room == 0 {
                self.room = FIRST_SLAB_ENTRIES << self.slabs.len();
                self.slabs.push(Pages::zeroed(self.room));
            }
            let slab = self.slabs.last_mut().expect("there is room in a slab");
            let (start, (now, later)) = (slab.len() - self.room, entries.split_at(self.room.min(entries.len())));
            slab[start..][..now.len()].copy_from_slice(now);
            (self.room, entries) = (self.room - now.len(), later);
        }
    }

    fn into_keys(self) -> Vec<u64> {
        let mut keys = Vec::with_capacity(self.len);
        for slab in self.slabs {
            let used = &slab[..slab.len().min(self.len - keys.len())];
            keys.extend(used.iter().map(|&[a, b, c, d, e, f]| u64::from_le_bytes([a, b, c, d, e, f, 0, 0])));
        }
        keys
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
        let buckets = (0..nodes.div_ceil(1 << row_bits)).map(|_| Mutex::default()).collect();
        Self { nodes, direction, row_bits, column_bits: nodes.next_power_of_two().ilog2(), buckets }
    }

    /// Takes `[source, target]` pairs, best some tens of thousands at a time. Panics if an end is not a node.
    pub fn add(&self, edges: &[[NodeId; 2]]) {
        let highest = edges.as_flattened().iter().map(|end| end.0).max();
        assert!(highest.is_none_or(|highest| (highest as usize) < self.nodes), "every end is a node");
        let mut starts = vec![0; self.buckets.len() + 1];
        self.each_entry(edges, |bucket, _| starts[bucket + 1] += 1);
        (0..self.buckets.len()).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
        let (mut entries, mut cursors) = (vec![[0; 6]; starts[self.buckets.len()]], starts.clone());
        self.each_entry(edges, |bucket, key| {
            let [entry @ .., _, _] = key.to_le_bytes();
            entries[cursors[bucket]] = entry;
            cursors[bucket] += 1;
        });
        for (bucket, run) in self.buckets.iter().zip(starts.windows(2)).filter(|(_, run)| run[0] < run[1]) {
            bucket.lock().expect("no thread panics with a bucket").extend(&entries[run[0]..run[1]]);
        }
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
    pub fn finish(mut self) -> (Csr, Repairs) {
        let buckets = std::mem::take(&mut self.buckets).into_iter().map(Mutex::into_inner);
        let mut buckets: Vec<_> = buckets.map(|bucket| bucket.expect("no thread panics with a bucket")).collect();
        let mut offsets = Pages::<u64>::zeroed(self.nodes + 1);
        let mut neighbours = Pages::zeroed(buckets.iter().map(|bucket| bucket.len).sum());
        let mut work: Vec<_> =
            buckets.iter_mut().zip(offsets[1..].chunks_mut(1 << self.row_bits)).enumerate().collect();
        let (mut repairs, mut unfilled) = (Repairs::default(), &mut neighbours[..]);
        for round in work.chunks_mut(16 * rayon::current_num_threads()) {
            let sorted: Vec<_> = (round.par_iter_mut())
                .map_init(Vec::new, |scratch, (number, (bucket, degrees))| {
                    let mut keys = std::mem::take(*bucket).into_keys();
                    sort_above_flag(&mut keys, scratch, self.row_bits + self.column_bits);
                    self.merge(&keys, *number << self.row_bits, degrees)
                })
                .collect();
            let mut place = |rows: &Rows| unfilled.split_off_mut(..rows.columns.len()).expect("merging adds nothing");
            let places: Vec<_> = sorted.iter().map(&mut place).collect();
            places.into_par_iter().zip(&sorted).for_each(|(place, rows)| place.copy_from_slice(&rows.columns));
            for Rows { repairs: own, .. } in sorted {
                repairs.repeats += own.repeats;
                repairs.self_loops += own.self_loops;
                repairs.mirrored += own.mirrored;
            }
        }
        (0..self.nodes).for_each(|node| offsets[node + 1] += offsets[node]);
        (Csr { offsets, neighbours, weights: None }, repairs)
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
