//! Launches of dense products: which tile, and how many splits of the depth.

use lazygnn_kernels::GEMM;

use super::{Launch, Planner};
use crate::cuda::arguments::{self, narrow};
use crate::{Epilogue, Matrix, Precision, Product};

const THREADS: usize = 128;
/// How deep one stage of a tile is.
const DEPTH_BYTES: usize = 128;
/// A weight gradient gets one more split for each this many rows, until the card is full.
const SPLIT_DEPTH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tile {
    rows: usize,
    columns: usize,
    stages: usize,
    /// How many blocks share a multiprocessor of an H100, which bounds their registers.
    resident: usize,
}

/// Largest first. Each fits the 99 KiB of shared memory that the smallest supported cards give a block.
const TILES: [Tile; 4] = [
    Tile { rows: 128, columns: 128, stages: 3, resident: 2 },
    Tile { rows: 128, columns: 64, stages: 3, resident: 3 },
    Tile { rows: 64, columns: 64, stages: 4, resident: 3 },
    Tile { rows: 32, columns: 64, stages: 6, resident: 3 },
];
/// Without tensor cores, a thread holds far more operands for the same tile.
const F32_TILES: [Tile; 2] = [Tile { resident: 2, ..TILES[2] }, Tile { resident: 2, ..TILES[3] }];

impl Tile {
    fn count(self, rows: usize, columns: usize) -> usize {
        rows.div_ceil(self.rows) * columns.div_ceil(self.columns)
    }
}

/// The split count of a deep product. It follows from the output alone, so capacities cannot change a sum's order.
fn most_splits(rows: usize, columns: usize, multiprocessors: usize) -> usize {
    (TILES[0].resident * multiprocessors / TILES[0].count(rows, columns).max(1)).max(1)
}

/// A tile's time goes with the bytes that it moves through shared memory, and the busiest multiprocessor ends last.
fn best_tile(precision: Precision, rows: usize, columns: usize, splits: usize, multiprocessors: usize) -> Tile {
    let tiles = if precision == Precision::F32 { &F32_TILES[..] } else { &TILES[..] };
    let time =
        |tile: &Tile| (tile.count(rows, columns) * splits).div_ceil(multiprocessors) * (tile.rows + tile.columns);
    tiles.iter().copied().min_by_key(time).expect("there are tiles")
}

impl Planner<'_> {
    pub(super) fn gemm(&self, out: Matrix, a: Matrix, b: Matrix, product: Product, epilogue: Epilogue) -> Vec<Launch> {
        let shape = |matrix: Matrix| (self.most_rows(matrix), matrix.columns);
        let (rows, columns) = shape(out);
        let agrees = match product {
            Product::Plain => shape(b) == (a.columns, columns),
            Product::RightTransposed => shape(b) == (columns, a.columns),
            Product::LeftTransposed => (a.columns, b.columns) == (rows, columns),
        };
        assert!(agrees, "{product:?} product of {a:?} and {b:?} into {out:?}");

        let mut args = arguments::Gemm {
            sink: self.sink(out, epilogue),
            a: self.working(a),
            b: self.working(b),
            most_splits: 1,
            padding: 0,
        };
        let mut splits = 1;
        if product == Product::LeftTransposed {
            splits = self.most_rows(a).div_ceil(SPLIT_DEPTH).clamp(1, most_splits(rows, columns, self.multiprocessors));
            (args.sink.out, args.most_splits) = (self.f32(out), narrow(splits));
        }
        let tile = best_tile(self.precision, rows, columns, splits, self.multiprocessors);
        let launch = self.launch(GEMM, c"gemm", [tile.count(rows, columns), splits], THREADS, args).with_macros(&[
            ("TENSOR_CORES", (self.precision != Precision::F32).into()),
            ("LEFT_TRANSPOSED", (product == Product::LeftTransposed).into()),
            ("RIGHT_TRANSPOSED", (product == Product::RightTransposed).into()),
            ("TILE_ROWS", tile.rows),
            ("TILE_COLUMNS", tile.columns),
            ("STAGES", tile.stages),
            ("RESIDENT_BLOCKS", tile.resident),
            ("DEPTH_BYTES", DEPTH_BYTES),
            ("SPLIT_DEPTH", SPLIT_DEPTH),
        ]);
        let tiles = Launch { shared_bytes: tile.stages * (tile.rows + tile.columns) * DEPTH_BYTES, ..launch.clone() };
        if splits == 1 {
            return vec![tiles];
        }
        let (scratch_values, blocks) = (splits * rows * columns, self.octet_blocks(out, THREADS));
        vec![Launch { scratch_values, ..tiles }, Launch { name: c"add_splits", blocks, scratch_values, ..launch }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: usize = 132;

    fn tile(rows: usize, columns: usize, splits: usize) -> (usize, usize) {
        let tile = best_tile(Precision::Bf16, rows, columns, splits, H100);
        (tile.rows, tile.columns)
    }

    #[test]
    fn tiles_grow_with_the_output() {
        assert_eq!(tile(512, 512, 1), (32, 64));
        assert_eq!(tile(1024, 512, 1), (64, 64));
        assert_eq!(tile(232_965, 48, 1), (128, 64));
        assert_eq!(tile(232_965, 256, 1), (128, 128));
    }

    #[test]
    fn a_deep_weight_gradient_nearly_fills_one_wave() {
        for (rows, columns) in [(608, 256), (200, 256), (1208, 512), (256, 48)] {
            let splits = most_splits(rows, columns, H100);
            let blocks = best_tile(Precision::Bf16, rows, columns, splits, H100).count(rows, columns) * splits;
            assert!((2 * H100 * 9 / 10..=2 * H100).contains(&blocks), "{blocks} blocks for {rows} by {columns}");
        }
    }
}
