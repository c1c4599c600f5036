//! Launches of sparse products.

use lazygnn_graph::packed::BlockFields;
use lazygnn_kernels::SPMM;
use lazygnn_transfer::Memory;

use super::{Launch, Planner, THREADS, lanes_for};
use crate::cuda::arguments::{self, NONE, field, narrow};
use crate::{Dropout, Epilogue, MAX_FANOUT, Matrix, Sparse};

/// A long row is summed in pieces of this many entries.
const PIECE_ENTRIES: usize = 1024;
/// The pieces of a row with more entries than this are queued for the whole card.
const HUB_ENTRIES: usize = 2 * PIECE_ENTRIES;
/// A queued piece takes a warp's sums and four words that describe it.
const SLOT_VALUES: usize = 32 * 8 + 4;
/// For each multiprocessor: the queue's slots, and the blocks of each kernel that run at once.
const QUEUE_SLOTS: usize = 64;
const RESIDENT_BLOCKS: usize = 3;
const HUB_BLOCKS: usize = 2;
/// A group loads the source rows of this many entries at once, each named by one lane.
const FEWEST_LANES: usize = 8;

/// The values of the kernel's `SPARSE` macro.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Listed,
    WholeRows,
    DrawnRows,
}

impl Planner<'_> {
    pub(super) fn spmm(&self, out: Matrix, sparse: &Sparse, source: Matrix, epilogue: Epilogue) -> Vec<Launch> {
        assert_eq!(out.columns, source.columns, "spmm into {out:?} from {source:?}");
        let mut args =
            arguments::Spmm { sink: self.sink(out, epilogue), source: self.working(source), ..Default::default() };
        let mut lanes = lanes_for(out.columns).max(FEWEST_LANES);
        let (kind, expects_hubs) = match *sparse {
            Sparse::Block(block) => {
                args.listed = listed(block, None, false);
                (Kind::Listed, self.may_list_hubs(block, source))
            }
            Sparse::Dropped { block, dropout, transposed } => {
                args.listed = listed(block, Some(dropout), transposed);
                (Kind::Listed, self.may_list_hubs(block, source))
            }
            Sparse::Graph { ref operator, targets, positions, fanout } => {
                let device = self.storage.operator(operator, source.buffer.place);
                args.graph = arguments::Graph {
                    offsets: device.adjacency.offsets.address(),
                    neighbours: device.adjacency.neighbours.address(),
                    weights: device.adjacency.weights.as_ref().map_or(0, Memory::address),
                    row_scale: device.row_scale.address(),
                    column_scale: device.column_scale.as_ref().map_or(0, Memory::address),
                    targets: Some(targets).into(),
                    positions_field: positions.map_or(NONE, field),
                    self_loops: operator.self_loops.into(),
                    fanout: narrow(fanout.unwrap_or(0)),
                    padding: 0,
                };
                match fanout {
                    Some(fanout) => {
                        assert!(fanout <= MAX_FANOUT, "a fan-out of {fanout} is too large to draw on the device");
                        lanes = lanes.max(fanout.next_power_of_two());
                        (Kind::DrawnRows, false)
                    }
                    None => (Kind::WholeRows, device.adjacency.largest_degree > HUB_ENTRIES),
                }
            }
        };

        let blocks = self.most_rows(out).div_ceil(THREADS / lanes);
        let draws_once = kind == Kind::DrawnRows && blocks >= RESIDENT_BLOCKS * self.multiprocessors;
        let height = if draws_once { 1 } else { out.columns.div_ceil(8 * lanes) };
        let slots = if expects_hubs && blocks > 0 { QUEUE_SLOTS * self.multiprocessors } else { 0 };
        (args.lanes, args.queue_capacity) = (narrow(lanes), narrow(slots));
        let launch = self.launch(SPMM, c"spmm", [blocks, height], THREADS, args).with_macros(&[
            ("SPARSE", kind as usize),
            ("PIECE_ENTRIES", PIECE_ENTRIES),
            ("HUB_ENTRIES", HUB_ENTRIES),
            ("SLOT_VALUES", SLOT_VALUES),
            ("RESIDENT_BLOCKS", RESIDENT_BLOCKS),
            ("HUB_BLOCKS", HUB_BLOCKS),
        ]);
        if slots == 0 {
            return vec![launch];
        }
        let rows = Launch { scratch_values: slots * SLOT_VALUES, counters: 2 + slots, ..launch };
        let hubs = Launch { name: c"spmm_hubs", blocks: [HUB_BLOCKS * self.multiprocessors, 1], ..rows.clone() };
        vec![rows, hubs]
    }

    /// Whether a hub could cost more than the launch that spreads it out. A wrong guess changes no result.
    fn may_list_hubs(&self, block: BlockFields, source: Matrix) -> bool {
        self.most_rows(source) > 2 * HUB_ENTRIES && self.capacity[block.columns.0].len > 16 * HUB_ENTRIES
    }
}

fn listed(block: BlockFields, dropout: Option<Dropout>, transposed: bool) -> arguments::Listed {
    arguments::Listed {
        offsets_field: field(block.offsets),
        columns_field: field(block.columns),
        weights_field: field(block.weights),
        dropout: dropout.into(),
        transposed: transposed.into(),
    }
}
