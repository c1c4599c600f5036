"""What the benchmark scripts share: running lazygnn, finding graphs, and printing tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benches/peers"
# The workloads' target scores belong to the graphs of make_graph.py. All others come from the faster `generate`.
MADE_BY_SCRIPT = ("reddit", "products")

Record = dict[str, Any]


def output(command: Sequence[object]) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def measure(command: Sequence[object]) -> tuple[float, float]:
    """Seconds, and the peak resident memory in MiB."""
    began, words = time.perf_counter(), [str(word) for word in command]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(words)}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


@dataclass(frozen=True)
class Bench:
    lazygnn: Path
    graphs: Path
    data: Path | None
    device: str
    precision: str
    launcher: tuple[str, ...] = ()

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--lazygnn", type=Path, default=ROOT / "target/release/lazygnn")
        cache = Path.home() / ".cache/lazygnn-yardstick"
        parser.add_argument("--graphs", type=Path, default=cache, help="where synthetic graphs are made and kept")
        parser.add_argument("--data", type=Path, help="a folder of real data sets, each under its name")
        parser.add_argument("--device", default="cpu")
        parser.add_argument("--precision", default="f32")

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Bench":
        return cls(args.lazygnn, args.graphs, args.data, args.device, args.precision)

    def real(self, name: str) -> Path | None:
        return self.data / name if self.data and (self.data / name).exists() else None

    def graph(self, name: str) -> Path:
        """The synthetic graph `SHAPE` or `SHAPE-xSCALE`, made on first use."""
        folder = self.graphs / name
        if not (folder / "role.json").exists():
            shape, _, scale = name.partition("-x")
            if name in MADE_BY_SCRIPT:
                output([sys.executable, PEERS / "make_graph.py", name, folder])
            else:
                output([self.lazygnn, "generate", shape, "--scale", scale or 1, "--out", folder])
        return folder

    def train(self, data: Path, options: str) -> Record:
        """The run's summary, with its `metrics` and the milliseconds of a step."""
        with tempfile.TemporaryDirectory() as run:
            hardware = ["--device", self.device, "--precision", self.precision]
            command = [*self.launcher, self.lazygnn, "train", data, *options.split(), *hardware]
            summary = json.loads(output([*command, "--json", "--out", run]))
            metrics = [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]
        return {**summary, "metrics": metrics, "ms": 1e3 * summary["train_seconds"] / summary["steps"]}
