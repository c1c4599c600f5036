"""Times `lazygnn prepare` against pandas and SciPy building the same CSR matrix from the same CSV files.

    python benches/prepare.py target/release/lazygnn --folder /tmp/prepare-bench

Needs NumPy, pandas and SciPy. Each side runs in a process of its own, whose wall time and peak resident memory are
reported. The two matrices are then compared entry by entry.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from harness import measure

BLOCK_EDGES = 5_000_000
CLASSES = 40

RUNS = 5


def write_tables(folder: Path, nodes: int, edges: int) -> None:
    """Nodes 0, 1, ... with a label each, and edges in no order whose sources are skewed towards hubs."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    table = pd.DataFrame({"id": np.arange(nodes), "label": random.integers(CLASSES, size=nodes)})
    table.to_csv(folder / "nodes.csv", index=False)
    shuffled = random.permutation(nodes)
    for start in range(0, edges, BLOCK_EDGES):
        count = min(BLOCK_EDGES, edges - start)
        sources = shuffled[(nodes * random.random(count) ** 2).astype(np.int64)]
        block = pd.DataFrame({"source": sources, "target": random.integers(nodes, size=count)})
        block.to_csv(folder / "edges.csv", index=False, mode="a", header=start == 0)


def build_with_scipy(folder: Path) -> scipy.sparse.csr_array:
    """The symmetric matrix without repeats or self loops. It takes the ids for row numbers, and so looks none up."""
    nodes = len(pd.read_csv(folder / "nodes.csv", dtype=np.int32))
    edges = pd.read_csv(folder / "edges.csv", dtype=np.int32)
    sources, targets = edges["source"].to_numpy(), edges["target"].to_numpy()
    # A self loop is stored as False, which the sum below drops.
    one_way = scipy.sparse.csr_array((sources != targets, (sources, targets)), shape=(nodes, nodes))
    del edges, sources, targets
    return scipy.sparse.csr_array(one_way + one_way.T)


def matches(store: Path, matrix: scipy.sparse.csr_array) -> bool:
    graph = json.loads((store / "store.json").read_text())["graph"]
    arrays = np.memmap(store / "arrays.bin", mode="r")
    offsets, neighbours = (arrays[graph[name]["start"] :][: graph[name]["len"]] for name in ("offsets", "neighbours"))
    return np.array_equal(offsets.view("<u8"), matrix.indptr) and np.array_equal(neighbours.view("<u4"), matrix.indices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lazygnn", help="the binary")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the tables between runs")
    parser.add_argument("--nodes", type=int, default=2_500_000)
    parser.add_argument("--edges", type=int, default=50_000_000)
    parser.add_argument("--step", choices=["write", "scipy"], help="do only this")
    arguments = parser.parse_args()
    tables = arguments.folder / f"tables-{arguments.nodes}-{arguments.edges}"
    store = arguments.folder / "store"
    if arguments.step == "write":
        write_tables(tables, arguments.nodes, arguments.edges)
        return
    if arguments.step == "scipy":
        build_with_scipy(tables)
        return

    # A child's peak memory starts from its parent's, so the parent does nothing large until both are measured.
    step = [sys.executable, *sys.argv, "--step"]
    if not tables.exists():
        measure([*step, "write"])

    def prepare() -> tuple[float, float]:
        shutil.rmtree(store, ignore_errors=True)
        return measure([arguments.lazygnn, "prepare", str(tables), "--out", str(store)])

    # A virtual machine is slow to hand out memory that has lain idle, so single runs vary several-fold.
    all_ours, all_theirs = [prepare() for _ in range(RUNS)], [measure([*step, "scipy"]) for _ in range(RUNS)]
    print("Seconds of each run:", *([round(run[0], 1) for run in runs] for runs in (all_ours, all_theirs)))
    ours, theirs = (sorted(runs)[RUNS // 2] for runs in (all_ours, all_theirs))
    for name, (seconds, memory) in [("lazygnn prepare", ours), ("pandas and SciPy", theirs)]:
        print(f"{name:17} {seconds:6.2f} s {memory:6.0f} MiB")
    print(f"{theirs[0] / ours[0]:.2f} times as fast, in {ours[1] / theirs[1]:.2f} of the memory")
    if not matches(store, build_with_scipy(tables)):
        sys.exit("the matrices differ")
    print("The matrices are equal.")


if __name__ == "__main__":
    main()
