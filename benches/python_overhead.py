"""Times `lazygnn.train` against `lazygnn train`, and the hand-over of data that is in memory.

    python benches/python_overhead.py overhead target/release/lazygnn demo --steps 300
    python benches/python_overhead.py conversion

The binary and the installed package must come from one commit. `conversion` needs pandas and SciPy.
"""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from typing import Any

import numpy as np

import lazygnn


def overhead(binary: str, data: str, steps: int, repeats: int) -> None:
    """The sides take turns to go first, so that a drift in the machine's speed falls on both."""

    def command(out: str) -> Any:
        flags = ["--steps", str(steps), "--patience", "0", "--out", out, "--json"]
        return json.loads(subprocess.run([binary, "train", data, *flags], check=True, capture_output=True).stdout)

    def python(out: str) -> Any:
        return lazygnn.train(data, steps=steps, patience=0, out=out).summary

    times: dict[str, list[tuple[float, float]]] = {"command": [], "python": []}
    for repeat in range(repeats):
        for side in sorted(times, reverse=repeat % 2 == 1):
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                training = (command(out) if side == "command" else python(out))["train_seconds"]
                times[side].append((training, time.perf_counter() - began))
    for place, what in enumerate(["train_seconds", "whole call"]):
        for name, share in [("median", 0.5), ("least", 0.0)]:
            theirs, ours = (np.quantile(runs, share, axis=0)[place] for runs in times.values())
            print(f"{what:13} {name:6}  command {theirs:7.3f} s  Python {ours:7.3f} s  {ours / theirs - 1:+.1%}")


class FirstNote(logging.Handler):
    """The reader's notes are logged as soon as the graph, features and labels are built."""

    read_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Read as"):
            self.read_at = time.perf_counter()


def conversion(nodes: int, edges: int, width: int) -> None:
    import pandas as pd
    import scipy.sparse

    clock, logger = FirstNote(), logging.getLogger("lazygnn")
    logger.addHandler(clock)
    logger.setLevel(logging.INFO)

    def measure(name: str, data: Any) -> None:
        began = time.perf_counter()
        lazygnn.train(data, steps=1, eval_every=0, hidden=8, layers=1)
        print(f"{name:32} {clock.read_at - began:6.2f} s", flush=True)

    random = np.random.default_rng(0)
    ends, labels = random.integers(nodes, size=(2, edges)), random.integers(40, size=nodes)
    features = random.random((nodes, width), np.float32)
    measure("NumPy", (ends, features, labels))
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/edges.npy", ends)
        np.save(f"{folder}/features.npy", features)
        np.save(f"{folder}/labels.npy", labels)
        measure("the same as .npy files", folder)
    adjacency = scipy.sparse.csr_array((np.ones(edges, bool), (ends[0], ends[1])), shape=(nodes, nodes))
    measure("SciPy CSR and NumPy", (adjacency, features, labels))
    table = pd.DataFrame(features).add_prefix("x").assign(label=labels)
    numbers = pd.Index(random.permutation(nodes))
    for name, ids in [("pandas, integer ids", numbers), ("pandas, text ids", numbers.map("n{}".format))]:
        measure(name, (pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]]}), table.assign(id=ids)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tasks = parser.add_subparsers(required=True)
    task = tasks.add_parser("overhead")
    task.set_defaults(run=overhead)
    task.add_argument("binary")
    task.add_argument("data")
    task.add_argument("--steps", type=int, default=300)
    task.add_argument("--repeats", type=int, default=10)
    task = tasks.add_parser("conversion")
    task.set_defaults(run=conversion)
    task.add_argument("--nodes", type=int, default=1_000_000)
    task.add_argument("--edges", type=int, default=20_000_000)
    task.add_argument("--width", type=int, default=100)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
