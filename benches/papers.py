#!/usr/bin/env python3
"""Rerun both papers' tables and figures from the recipes in config/, and write Markdown tables and SVG plots.

It needs matplotlib. Data sets come from --data, each under its name; those that are not there are left out.
"""

import argparse
import statistics
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
from harness import ROOT, Bench, Record, markdown, output
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
PLANETOID = ["cora", "citeseer", "pubmed"]
SAMPLERS = {"node-wise": "neighbor", "layer-wise": "ladies", "subgraph": "induced"}
# On the synthetic `reddit`, each of these draws at most a tenth of the nodes.
SMALL_SAMPLES = {
    "neighbor": "--batch-size 512 --fanout 5,5",
    "labor": "--batch-size 512 --fanout 5,5",
    "vrgcn": "--batch-size 512 --fanout 2,2",
    "ladies": "--batch-size 512 --layer-size 4096",
    "fastgcn": "--batch-size 512 --layer-size 10000",
    **dict.fromkeys(["induced", "saint-node", "saint-edge", "saint-walk", "cluster"], "--batch-size 12000"),
}
STAGES = ["sample", "transfer", "compute"]

Runs = list[Record]


def mean(runs: Runs, key: str) -> float:
    return statistics.fmean(run[key] for run in runs)


def score(runs: Runs) -> str:
    return f"{100 * mean(runs, 'test_f1'):.1f} ± {100 * statistics.pstdev(run['test_f1'] for run in runs):.1f}"


def curve(runs: Runs, x: str, y: str) -> tuple[list[float], list[float]]:
    """The mean over the seeds of each logged point."""
    logged = [[line for line in run["metrics"] if line.get(y) is not None] for run in runs]
    points = list(zip(*logged, strict=False))
    xs, ys = ([statistics.fmean(line[key] for line in point) for point in points] for key in (x, y))
    return xs, ys


def plot(axes: Axes, title: str, lines: dict[str, Runs], x: str, y: str) -> None:
    names = {"train_seconds": "training seconds", "val_f1": "validation F1", "gradient_mse": "gradient's squared error"}
    for label, runs in lines.items():
        axes.plot(*curve(runs, x, y), label=label, linewidth=1.2, linestyle="--" if "vanilla" in label else "-")
    axes.set(title=title, xlabel=names.get(x, x), ylabel=names.get(y, y))
    axes.legend(fontsize="small")


class Papers:
    def __init__(self, args: argparse.Namespace) -> None:
        self.bench, self.args = Bench.of(args), args

    def runs(self, data: Path, recipe: str, options: str = "") -> Runs:
        config = f"--config {ROOT / 'config' / recipe}.toml {options}"
        return [self.bench.train(data, f"{config} --seed {seed}") for seed in range(self.args.seeds)]

    def save(self, figure: Figure, name: str) -> None:
        # Text stays text, and the same figures give the same file.
        with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
            figure.savefig(self.args.out / f"{name}.svg", metadata={"Date": None})

    def write(self, name: str, table: str) -> None:
        (self.args.out / f"{name}.md").write_text(table)
        print(table, flush=True)

    def decoupled(self) -> None:
        found = {name: data for name in PLANETOID if (data := self.bench.real(name))}
        rows = []
        for recipe, published in PUBLISHED["decoupled"].items():
            runs = {name: self.runs(data, f"decoupled/{recipe}") for name, data in found.items()}
            cells = [f"{score(runs[name])} ({published[PLANETOID.index(name)]})" for name in runs]
            last = [*runs.values()][-1:]
            rows.append([f"`{recipe}`", *cells, *(f"{mean(five, 'train_seconds'):.2f}" for five in last)])
        header = [f"{name.title()} (published)" for name in found]
        self.write(
            "decoupled", markdown(["Recipe", *header, *(f"Seconds, {name.title()}" for name in [*found][-1:])], rows)
        )

    def lazygcn(self) -> None:
        rows = []
        for name, published in PUBLISHED["lazygcn"].items():
            if (data := self.bench.real(name)) is None:
                continue
            for index, (kind, sampler) in enumerate(SAMPLERS.items()):
                vanilla, lazy = (
                    self.runs(data, f"lazygcn/{name}", f"--sampler {sampler} {more}") for more in ("--recycle off", "")
                )
                ours = [f"{score(vanilla)} → {score(lazy)}"]
                ours += [
                    f"{mean(vanilla, key):.3g} → {mean(lazy, key):.3g}" for key in ("train_seconds", "fresh_samples")
                ]
                theirs = [" → ".join(map(str, published[key][2 * index : 2 * index + 2])) for key in ("f1", "seconds")]
                rows.append([name, kind, *ours, *theirs])
        header = [
            "Data",
            "Sampler",
            "Test F1, vanilla → lazy",
            "Seconds",
            "Samples",
            "Published F1",
            "Published seconds",
        ]
        self.write("lazygcn", markdown(header, rows))

    def samplers(self) -> None:
        common = "--model gcn --adjacency row --scale-features none --hidden 128 --dropout 0 --lr 0.01 --recycle off"
        length = "--target-f1 0.9 --eval-every 50 --steps 2000"
        rows = []
        for name, size in SMALL_SAMPLES.items():
            run = self.bench.train(self.bench.graph("reddit"), f"{common} {length} --sampler {name} {size}")
            rows.append([f"`{name}`", f"`{size}`", f"{run['val_f1']:.3f}", run["steps"], f"{run['ms']:.1f}"])
        self.write("samplers", markdown(["Sampler", "Size", "Validation F1", "Steps", "ms a step"], rows))

    def multilabel(self) -> None:
        rows = []
        for name in ("ppi", "yelp"):
            with tempfile.TemporaryDirectory(dir=self.bench.graphs) as bare:
                output([self.bench.lazygnn, "generate", name, "--edges", 0, "--out", bare])
                runs = [
                    self.bench.train(data, "--steps 600 --eval-every 600")
                    for data in (self.bench.graph(name), Path(bare))
                ]
            rows.append([f"`{name}`", *(f"{run['test_f1']:.3f}" for run in runs)])
        self.write("multilabel", markdown(["Graph", "Test F1", "Without edges"], rows))

    def figure_runs(self, options: str) -> Runs:
        data = self.bench.real(self.args.figures_on) or self.bench.graph(self.args.figures_on)
        return self.runs(data, "lazygcn/reddit", f"{self.args.figure_options} {options}")

    def convergence(self) -> None:
        modes = {"vanilla": "--recycle off", "lazy": ""}
        lines = {
            f"{kind}, {mode}": self.figure_runs(f"--sampler {sampler} {options}")
            for kind, sampler in SAMPLERS.items()
            for mode, options in modes.items()
        }
        figure, (by_time, by_step, shares) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
        for axes in (by_time, by_step):
            axes.set_prop_cycle(color=[color for color in ("tab:blue", "tab:orange", "tab:green") for _ in modes])
        plot(by_time, "Validation against time", lines, "train_seconds", "val_f1")
        by_time.set_xscale("log")
        plot(by_step, "Loss against steps", lines, "step", "loss")
        busy = {
            stage: [sum(run["stage_seconds"][stage] for run in runs) for runs in lines.values()] for stage in STAGES
        }
        totals, left = [sum(each) for each in zip(*busy.values(), strict=True)], [0.0] * len(lines)
        for stage, seconds in busy.items():
            widths = [part / total for part, total in zip(seconds, totals, strict=True)]
            shares.barh([*lines], widths, left=left, label=stage)
            left = [start + width for start, width in zip(left, widths, strict=True)]
        shares.set(title="Share of the stages' busy time")
        shares.invert_yaxis()
        shares.legend(fontsize="small", loc="lower right")
        self.save(figure, "convergence")

    def ablations(self) -> None:
        def vary(settings: dict[str, str]) -> dict[str, Runs]:
            return {label: self.figure_runs(f"--sampler ladies {options}") for label, options in settings.items()}

        small = "--recycle-size 1024"
        panels = {
            "Sample size S": {f"S = {size}": f"--recycle-size {size}" for size in (512, 2048, 8192)},
            "Period R, with ρ = 1 and S = 1024": {
                f"R = {period}": f"--recycle {period} --recycle-growth 1 {small}" for period in (2, 16, 128)
            },
            "Growth ρ, with S = 1024": {
                "ρ = 0.5, R = 128": f"--recycle 128 --recycle-growth 0.5 {small}",
                "ρ = 2, R = 1": f"--recycle 1 --recycle-growth 2 {small}",
            },
        }
        figure, grid = plt.subplots(2, 3, figsize=(14, 7.5), layout="constrained")
        for axes, (title, settings) in zip(grid[0], panels.items(), strict=True):
            plot(axes, title, vary(settings), "step", "val_f1")
        measured = f"{small} --gradient-error-every 25"
        inner = vary({"fixed": measured, "resampled": f"{measured} --resample-inner"})
        plot(grid[1][0], "Inner layers, S = 1024", inner, "step", "val_f1")
        plot(grid[1][1], "Inner layers, S = 1024", inner, "step", "gradient_mse")
        grid[1][2].remove()
        self.save(figure, "ablations")


def main() -> None:
    parts: dict[str, Callable[[Papers], None]] = {
        part.__name__: part
        for part in (
            Papers.decoupled,
            Papers.lazygcn,
            Papers.convergence,
            Papers.ablations,
            Papers.samplers,
            Papers.multilabel,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    Bench.add_arguments(parser)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--figures-on", default="reddit", help="a data set in --data, or else a synthetic graph")
    parser.add_argument("--figure-options", default="", help="more options for the figures' runs")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        parts[name](Papers(args))


if __name__ == "__main__":
    main()
