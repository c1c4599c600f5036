"""Measure each tier of scaling: past the device, past the host's memory, and on two ranks. Prints Markdown.

`ranks` and `layers` need a lazygnn built with `--features mpi`, and `device` needs a GPU. See docs/scaling.md.
"""

import argparse
import dataclasses
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import Bench, Record, markdown, measure
from speed import WORKLOADS, flags

MIB = 1 << 20
# With the steps that `ranks` times.
SAMPLED = {"reddit-neighbor": 20, "reddit-ladies": 200, "products-neighbor": 15}
ROUNDS = 7
DECOUPLED = "--model gcn --layers 4 --hidden 256 --threads 1 --eval-every 0"


def share_of(store: Path, share: float = 1 / 3) -> int:
    """In MiB."""
    return int(share * (store / "arrays.bin").stat().st_size / MIB)


class Scaling:
    def __init__(self, bench: Bench, folder: Path, is_brief: bool) -> None:
        self.bench, self.folder = bench, folder
        self.device_work = {"steps": 2, "hidden": 8} if is_brief else {"steps": 200}

    def store(self, graph: str, precision: str = "f32") -> Path:
        store = self.folder / f"{graph}-{precision}"
        if not store.exists():
            measure([self.bench.lazygnn, "prepare", self.bench.graph(graph), "--precision", precision, "--out", store])
        return store

    def feature_mib(self, store: Path) -> float:
        """As a GPU holds them."""
        stored = json.loads((store / "store.json").read_text())["features"]["dense"]["values"]["len"]
        return float(stored / MIB / (2 if self.bench.precision == "bf16" else 1))

    def on_ranks(self, count: int) -> Bench:
        as_root = ("--allow-run-as-root",) if os.geteuid() == 0 else ()
        return dataclasses.replace(self.bench, launcher=("mpirun", "-n", str(count), "--bind-to", "core", *as_root))

    def device(self) -> str:
        rows = []
        for name in SAMPLED:
            store = self.store(WORKLOADS[name]["graph"])
            options = f"{flags(name, **self.device_work)} --recycle off --eval-every 0"
            runs = {
                place: self.bench.train(store, f"{options} --features-on {option}")
                for place, option in (("all", "device"), ("none", "host"))
            }
            # Room for a quarter of the features too. The plan leaves an eighth of its limit free.
            limit = (runs["none"]["peak_device_mb"] + self.feature_mib(store) / 4) * 8 / 7
            limited = f"{options} --features-on host --device-memory {limit * 1024:.0f}KiB"
            runs[f"the hottest, in {limit:.0f} MiB"] = self.bench.train(store, limited)
            for place, run in runs.items():
                per_step = f"{run['batches_mb'] / run['steps']:.3g}"
                rows.append([f"`{name}`", place, per_step, f"{run['ms']:.3g}", f"{run['peak_device_mb']:.0f}"])
        return markdown(["Workload", "Rows on the GPU", "MiB a step", "ms a step", "Peak MiB on the GPU"], rows)

    def host(self) -> str:
        rows = []
        for graph, precision in (("reddit", "f32"), ("reddit", "bf16"), ("products", "f32")):
            store, run = self.store(graph, precision), self.folder / f"run-{graph}-{precision}"
            commands: list[list[object]] = [
                ["prepare", self.bench.graph(graph), "--precision", precision, "--out", f"{store}-bounded"],
                ["train", store, "--steps", 100, "--eval-every", 100, "--out", run],
                ["predict", run, "--out", self.folder / "labels.npy"],
            ]
            limit = share_of(store)
            taken = [measure([self.bench.lazygnn, *words, "--host-memory", f"{limit}MiB"]) for words in commands]
            rows.append([f"`{graph}`, {precision}", limit, *(f"{peak:.0f} in {time:.3g} s" for time, peak in taken)])
        return markdown(["Store", "Limit, MiB", "`prepare`: peak MiB", "`train`", "`predict`"], rows)

    def reads(self) -> str:
        rows = []
        for name in SAMPLED:
            store = self.store(WORKLOADS[name]["graph"])
            options, limit = f"{flags(name)} --recycle off --eval-every 0 --steps 20", share_of(store, 0.6)
            on_disk, in_memory = (
                self.bench.train(store, options + more) for more in (f" --host-memory {limit}MiB", "")
            )
            read = on_disk["store_read_mb"] / on_disk["steps"]
            rows.append([f"`{name}`", limit, f"{read:.3g}", f"{on_disk['ms']:.3g}", f"{in_memory['ms']:.3g}"])
        return markdown(["Workload", "Limit, MiB", "MiB read a step", "ms a step", "In memory"], rows)

    def recycling(self) -> str:
        store, rows = self.store("reddit"), []
        for recycle in ("off", "auto"):
            options = f"--target-f1 0.9 --eval-every 100 --steps 5000 --host-memory {share_of(store)}MiB"
            run = self.bench.train(store, f"{options} --recycle {recycle}")
            read = [f"{run[key] / 1024:.1f}" for key in ("store_read_mb", "eval_store_read_mb")]
            rows.append(
                [f"`{recycle}`", f"{run['steps']} on {run['fresh_samples']}", *read, f"{run['train_seconds']:.3g}"]
            )
        return markdown(["`--recycle`", "Steps on samples", "GiB read for them", "For scoring", "Seconds"], rows)

    def apart(self, store: Path, options: str) -> Record:
        """The slower of two runs side by side that never wait for each other, which is all that the machine allows."""
        cores = sorted(os.sched_getaffinity(0))[:2]
        benches = [dataclasses.replace(self.bench, launcher=("taskset", "-c", str(core))) for core in cores]
        with ThreadPoolExecutor() as pool:
            return max(pool.map(lambda bench: bench.train(store, options), benches), key=lambda run: run["ms"])

    def ranks(self) -> str:
        rows = []
        for name, steps in SAMPLED.items():
            store = self.store(WORKLOADS[name]["graph"])
            options = f"{flags(name)} --recycle off --eval-every 0 --threads 1 --steps {steps}"
            ways = (self.on_ranks(1).train, self.on_ranks(2).train, self.apart)
            rounds = [[train(store, options) for train in ways] for _ in range(ROUNDS)]
            gains, ceilings = ([2 * runs[0]["ms"] / runs[way]["ms"] for runs in rounds] for way in (1, 2))
            gain = f"{median(gains):.2f}x ({min(gains):.2f} to {max(gains):.2f})"
            one, sent = median(runs[0]["ms"] for runs in rounds), rounds[0][1]["sent_mb"] / steps
            rows.append([f"`{name}`", f"{one:.3g}", gain, f"{median(ceilings):.2f}x", f"{sent:.2f}"])
        header = ["Workload", "One rank, ms a step", "Two ranks (range)", "Two separate runs", "MiB sent a step"]
        return markdown(header, rows)

    def layers(self) -> str:
        def row(ranks: int, every: int, run: Record) -> list[object]:
            return [ranks, every, f"{run['ms']:.3g}", f"{run['sent_mb']:.3g}", f"{run['eval_sent_mb']:.3g}"]

        store, cases = self.store("reddit-x0.1"), ((1, 50), (2, 50), (2, 1))
        rows = [
            row(ranks, every, self.on_ranks(ranks).train(store, f"{DECOUPLED} --lazy-update {every} --steps 200"))
            for ranks, every in cases
        ]
        return markdown(["Ranks", "T", "ms a step", "MiB sent in training", "For the last checkpoint"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("device", "host", "reads", "recycling", "ranks", "layers"))
    Bench.add_arguments(parser)
    parser.add_argument("--bytes-only", action="store_true", help="`device` takes two steps of a narrow model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scaling = Scaling(Bench.of(args), Path(folder), args.bytes_only)
        for part in args.parts:
            print(f"## {part}\n\n{getattr(scaling, part)()}", flush=True)


if __name__ == "__main__":
    main()
