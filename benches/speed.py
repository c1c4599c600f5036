#!/usr/bin/env python3
"""Time lazygnn's kernels, samplers, steps, inference and start-up, with the peers beside them. Prints Markdown.

Run it with a Python that has the peers' libraries, or pass --no-peers. See docs/performance.md.
"""

import argparse
import json
import statistics
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from harness import PEERS, ROOT, Bench, Record, markdown, output

WORKLOADS = tomllib.loads((PEERS / "workloads.toml").read_text())
YARDSTICK = [name for name, work in WORKLOADS.items() if "target_f1" in work]
SAME_WORK = "--layers 3 --dropout 0 --norm none --adjacency row --scale-features none --weight-decay 0"
REAL = ("pubmed", "coauthor-cs.npz")
# The peers read only single-label GraphSAINT folders.
WITHOUT_PEERS = (*REAL, "ppi", "yelp", "amazon")

Row = list[object]


def flags(name: str, **changes: object) -> str:
    work = {key: value for key, value in (WORKLOADS[name] | changes).items() if key not in ("graph", "target_f1")}
    text = {key: ",".join(map(str, value)) if isinstance(value, list) else value for key, value in work.items()}
    return SAME_WORK + "".join(f" --{key.replace('_', '-')} {value}" for key, value in text.items())


class Speed:
    def __init__(self, args: argparse.Namespace) -> None:
        self.bench, self.args = Bench.of(args), args

    def micro(self, part: str, graph: Path | str = "demo") -> list[Record]:
        hardware = ["--device", self.bench.device, "--precision", self.bench.precision]
        cargo = ["cargo", "bench", "-q", "--manifest-path", ROOT / "Cargo.toml", "--bench", "micro", "--"]
        lines = output([*([self.args.micro] if self.args.micro else cargo), part, "--graph", graph, *hardware])
        return [json.loads(line) for line in lines.splitlines()]

    @cached_property
    def ceilings(self) -> Record:
        return self.micro("ceilings")[0]

    def floor_ms(self, run: Record) -> float:
        """Dense products and the other operations take turns, so their floors add up."""
        ceilings = self.ceilings
        return float(
            1e3 * (run["step_flops"] / ceilings["flops_a_second"] + run["step_bytes"] / ceilings["bytes_a_second"])
        )

    def peer(self, peer: str, name: str, *options: object) -> Record:
        bf16 = ["--bf16"] if peer == "tuned" and self.bench.precision == "bf16" else []
        command = [sys.executable, "-B", PEERS / "run_peer.py", peer, name, self.bench.graph(WORKLOADS[name]["graph"])]
        result: Record = json.loads(output([*command, "--device", self.bench.device, *bf16, *options]))
        return result

    def chosen(self, names: list[str]) -> list[str]:
        return [name for name in names if not self.args.only or name in self.args.only]

    def kernels(self) -> str:
        rate, bandwidth = self.ceilings["flops_a_second"], self.ceilings["bytes_a_second"]
        rows: list[Row] = []
        for result in self.micro("gemm"):
            m, k, n = result["shape"]
            times = [f"{1e3 * seconds:.3g} ({2 * m * k * n / seconds / rate:.0%})" for seconds in result["seconds"]]
            rows.append([f"{m}, {k}, {n}", *times])
        sparse = [
            [result["width"], f"{1e3 * result['seconds']:.3g}", f"{result['bytes'] / result['seconds'] / 1e9:.0f}"]
            for result in self.micro("spmm", self.bench.graph("reddit"))
        ]
        text = f"Ceilings: {rate / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s.\n\n"
        text += markdown(["m, k, n", "Forward, ms (of the ceiling)", "Weight gradient"], rows) + "\n"
        text += markdown(["SpMM width on `reddit`", "ms", "GB/s"], sparse)
        if self.bench.device != "cpu" and not self.args.no_peers:
            text += "\n" + output([sys.executable, "-B", PEERS / "library_kernels.py", self.bench.graph("reddit")])
        return text

    def samplers(self) -> str:
        small, large = (self.micro("samplers", graph) for graph in ("demo", self.bench.graph("products")))
        rows = [
            [
                f"`{a['sampler']}`",
                b["size"],
                f"{1e3 * a['seconds']:.2f}",
                f"{1e3 * b['seconds']:.2f}",
                f"{b['setup']:.2f}",
            ]
            for a, b in zip(small, large, strict=True)
        ]
        return markdown(["Sampler", "Batch", "ms on `demo`", "ms on `products`", "Set-up on `products`, s"], rows)

    def step_rows(self, names: list[str]) -> Iterator[Row]:
        for name in self.chosen(names):
            graph = WORKLOADS[name]["graph"]
            data = self.bench.real(graph) if graph in REAL else self.bench.graph(graph)
            if data is None:
                continue
            split = "--split 0.6,0.2,0.2" if graph in REAL else ""
            ours = self.bench.train(
                data, f"{flags(name)} {split} --recycle off --eval-every 0 --steps {self.args.steps}"
            )
            row: Row = [f"`{name}`", f"{ours['ms']:.3g}", f"{ours['ms'] / self.floor_ms(ours):.2f}"]
            names = ["pyg", "tuned"] if WORKLOADS[name]["sampler"] == "neighbor" else ["torch"]
            wanted = not self.args.no_peers and graph not in WITHOUT_PEERS
            peers = {peer: self.peer(peer, name, "--steps", self.args.peer_steps) for peer in names if wanted}
            times = ", ".join(f"{peer} {result['ms_per_step']:.4g}" for peer, result in peers.items())
            lead = f"{min(result['ms_per_step'] for result in peers.values()) / ours['ms']:.1f}x" if peers else ""
            runs = [ours, *list(peers.values())[:1]]
            memory, start = (
                " / ".join(f"{run[key]:.{digits}f}" for run in runs)
                for key, digits in (("peak_host_mb", 0), ("startup_seconds", 1))
            )
            yield [*row, times, lead, memory, start]

    def step_table(self, names: list[str]) -> str:
        header = [
            "Workload",
            "ms a step",
            "Over the floor",
            "Peers, ms",
            "Lead",
            "Peak MiB: ours / first peer's",
            "Start-up, s",
        ]
        return markdown(header, self.step_rows(names))

    def steps(self) -> str:
        return self.step_table(YARDSTICK)

    def shapes(self) -> str:
        return self.step_table([name for name in WORKLOADS if name not in YARDSTICK])

    def inference(self) -> str:
        rows: list[Row] = []
        for name in self.chosen(["reddit-neighbor", "products-neighbor"]):
            # Nearly every node is a test node, so scoring them is inference on the whole graph.
            everyone = "--split 0.0001,0,0.9999 --batch-size 8"
            options = flags(name).replace(f"--batch-size {WORKLOADS[name]['batch_size']}", everyone)
            graph = self.bench.graph(WORKLOADS[name]["graph"])
            # Each side is timed on its second pass.
            ours = [self.bench.train(graph, f"{options} --steps 1")["eval_seconds"] for _ in range(2)][-1]
            twice = ["--steps", 2, "--eval-every", 1]
            peer = None if self.args.no_peers else self.peer("tuned", name, *twice)["eval_seconds"]
            rows.append([f"`{name}`", f"{ours:.3g}", *([f"{peer:.3g}", f"{peer / ours:.1f}x"] if peer else ["", ""])])
        return markdown(["Model and graph", "Seconds", "Peer", "Lead"], rows)

    def startup(self) -> str:
        rows: list[Row] = []
        for name in self.chosen(["reddit-neighbor", "products-neighbor"]):
            graph = self.bench.graph(WORKLOADS[name]["graph"])
            with tempfile.TemporaryDirectory(dir=self.bench.graphs) as store:
                output([self.bench.lazygnn, "prepare", graph, "--out", store])
                options = f"{flags(name)} --steps 1 --eval-every 0"
                runs = [[self.bench.train(data, options) for _ in range(3)] for data in (graph, Path(store))]
            rows.append(
                [f"`{name}`", *(f"{statistics.median(run['startup_seconds'] for run in three):.2f}" for three in runs)]
            )
        return markdown(["Workload", "Seconds from GraphSAINT files", "From a store"], rows)

    def sparse(self) -> str:
        data = self.bench.real("coauthor-cs.npz")
        if data is None:
            return "Needs coauthor-cs.npz in --data.\n"
        sparse, dense = (
            self.bench.train(data, f"--steps 30 --eval-every 0 {layout}")
            for layout in ("", "--feature-layout dense --sampler full")
        )
        row = [f"{sparse['ms']:.3g}", f"{dense['ms']:.3g}", f"{dense['ms'] / sparse['ms']:.1f}x"]
        return markdown(["Coauthor CS, ms a step", "Forced dense", "Lead"], [row])

    def scaling(self) -> str:
        rows: list[Row] = []
        for scale in (0.5, 5):
            run = self.bench.train(self.bench.graph(f"reddit-x{scale}"), "--epochs 1 --recycle off --eval-every 0")
            rows.append(
                [scale, *(f"{run[key]:.4g} ({run[key] / scale:.4g})" for key in ("train_seconds", "peak_host_mb"))]
            )
        return markdown(["Scale of `reddit`", "Seconds an epoch (per unit of scale)", "Peak MiB (per unit)"], rows)

    def targets(self) -> str:
        rows: list[Row] = []
        for name in self.chosen(YARDSTICK):
            work = WORKLOADS[name]
            every = {"full": 5, "saint-node": 25}.get(work["sampler"], 50)
            options = (
                f"{flags(name)} --target-f1 {work['target_f1']} --eval-every {every} --steps 3000 {self.args.options}"
            )
            graph = self.bench.graph(work["graph"])
            trial = self.bench.train(graph, f"{flags(name)} --steps 4 --eval-every 0 {self.args.options}")
            modes = ["off", "auto"] if trial["fresh_samples"] < 4 and work["sampler"] != "full" else ["off"]
            runs = [self.bench.train(graph, f"{options} --recycle {mode}") for mode in modes]
            cells = [f"{run['steps']} on {run['fresh_samples']}, {run['train_seconds']:.3g} s" for run in runs]
            rows.append([f"`{name}`", cells[0], cells[1] if len(cells) > 1 else "chooses `off`"])
        return markdown(["Workload", "`off`: steps on samples, to the target", "`auto`"], rows)

    def methods(self) -> str:
        graph = self.bench.graph("reddit")
        common = "--model gcn --layers 5 --hidden 256 --eval-every 0"
        lazy = f"{common} --method decoupled --lazy-update 50 --steps 50"
        joint = f"{common} --sampler full --steps 50"
        pairs = [(self.bench.train(graph, joint), self.bench.train(graph, lazy)) for _ in range(self.args.pairs)]
        pairs.sort(key=lambda pair: pair[0]["ms"] / pair[1]["ms"])
        leads = ", ".join(f"{pair[0]['ms'] / pair[1]['ms']:.2f}" for pair in pairs)
        runs = dict(zip(("joint", "decoupled"), pairs[len(pairs) // 2], strict=True))
        # A little too small for the layers to run side by side.
        memory, need = ("host", "planned_host_mb") if self.bench.device == "cpu" else ("device", "peak_device_mb")
        limit = int(runs["decoupled"][need] - 0.1 * runs["decoupled"]["working_mb"])
        runs["decoupled, in turns"] = self.bench.train(graph, f"{lazy} --{memory}-memory {limit}MiB")
        runs["layerwise, mean of the layers"] = self.bench.train(graph, f"{common} --method layerwise --steps 20")
        rows = [
            [name, f"{run['ms']:.4g}", f"{run['ms'] / self.floor_ms(run):.2f}", f"{run['working_mb']:.0f}"]
            for name, run in runs.items()
        ]
        return markdown(["Method", "ms a step", "Over the floor", "Working MiB"], rows) + f"\nLeads: {leads}\n"


def main() -> None:
    parts: dict[str, Callable[[Speed], str]] = {
        part.__name__: part
        for part in (
            Speed.kernels,
            Speed.samplers,
            Speed.steps,
            Speed.shapes,
            Speed.inference,
            Speed.startup,
            Speed.sparse,
            Speed.scaling,
            Speed.methods,
            Speed.targets,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    Bench.add_arguments(parser)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, help="these workloads alone")
    parser.add_argument("--steps", type=int, default=20, help="use 1000 or more on a GPU")
    parser.add_argument("--peer-steps", type=int, default=20)
    parser.add_argument("--pairs", type=int, default=3, help="how often `methods` times joint and decoupled in turn")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--micro", type=Path, help="the built `micro` benchmark, for a machine without cargo")
    parser.add_argument("--options", default="", help="more options for `targets`, such as '--sampler-threads 2'")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    speed = Speed(args)
    for name in args.parts or parts:
        print(f"## {name}\n\n{parts[name](speed)}", flush=True)


if __name__ == "__main__":
    main()
