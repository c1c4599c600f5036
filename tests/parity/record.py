#!/usr/bin/env python3
"""Record ten steps of every model and method in PyTorch, for tests/cli/parity.rs to hold lazygnn to.

Usage: record.py LAZYGNN. The binary supplies only the initial weights. Everything else is dense float64 algebra.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

HERE = Path(__file__).parent
NODES, FEATURES, CLASSES, TRAIN, LAYERS, STEPS, LAZY_UPDATE = 30, 5, 3, 12, 3, 10, 4
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.01
COMMON = f"--layers {LAYERS} --hidden 6 --dropout 0 --weight-decay {WEIGHT_DECAY} --scale-features none --eval-every 0"
CASES = [
    "--model gcn",
    "--model gcn --adjacency row --norm layer --residual --optimizer sgd",
    "--model gcn --directed --weight-column strength --feature-layout sparse",
    "--model sage",
    "--model sage --norm layer --residual --label-column tags --feature-layout sparse",
    "--model sage --inductive --weight-column strength",
    "--model gin --directed",
    "--model gin --norm layer --residual --label-column tags",
    f"--model gcn --method decoupled --lazy-update {LAZY_UPDATE} --residual",
    f"--model sage --method decoupled --lazy-update {LAZY_UPDATE} --norm layer --feature-layout sparse",
    f"--model gin --method decoupled --lazy-update {LAZY_UPDATE}",
    "--model sage --method layerwise",
]

Weights = dict[str, Tensor]


@dataclass
class Graph:
    edges: list[tuple[int, int, float]]
    features: Tensor
    labels: Tensor
    tags: Tensor


def write_graph() -> Graph:
    torch.manual_seed(0)
    pairs = [(a, b) for a in range(NODES - 1) for b in range(a) if torch.rand(1) < 0.12]
    edges = [(*(pair if torch.rand(1) < 0.5 else pair[::-1]), int(torch.randint(1, 9, ())) / 4) for pair in pairs]
    features = torch.randint(-8, 9, (NODES, FEATURES)).double() / 8 * (torch.rand(NODES, FEATURES) < 0.7)
    graph = Graph([(a, b, w) for a, b, w in edges], features, torch.arange(NODES) % CLASSES, torch.rand(NODES, 3) < 0.5)
    graph.tags[graph.tags.sum(1) == 0, 0] = True
    rows = ["id,label,tags,split," + ",".join(f"f{column}" for column in range(FEATURES))]
    for node in range(NODES):
        tags = "|".join(name for name, has in zip("xyz", graph.tags[node], strict=True) if has)
        values = ",".join(f"{value + 0:g}" for value in features[node].tolist())
        rows.append(f"{node},{graph.labels[node]},{tags},{'train' if node < TRAIN else 'test'},{values}")
    (HERE / "nodes.csv").write_text("\n".join(rows) + "\n")
    (HERE / "edges.csv").write_text("source,target,strength\n" + "".join(f"{a},{b},{w}\n" for a, b, w in graph.edges))
    return graph


def operator(graph: Graph, case: str) -> Tensor:
    adjacency = torch.zeros(NODES, NODES, dtype=torch.float64)
    for source, target, strength in graph.edges:
        if "--inductive" not in case or max(source, target) < TRAIN:
            adjacency[target, source] = strength if "--weight-column" in case else 1
    if "--directed" not in case:
        adjacency = adjacency + adjacency.T
    if "sage" in case:
        return adjacency / adjacency.sum(1, keepdim=True).clamp(min=1e-9)
    adjacency += torch.eye(NODES)
    degree = adjacency.sum(1, keepdim=True)
    if "gin" in case:
        return adjacency
    return adjacency / degree if "--adjacency row" in case else adjacency / (degree * degree.T).sqrt()


def layer(weights: Weights, case: str, index: int, own: Tensor, aggregated: Tensor, hidden: bool) -> Tensor:
    def part(name: str) -> Tensor:
        return weights[f"convs.{index}.{name}"]

    def activate(values: Tensor, link: Tensor | None, norm: str) -> Tensor:
        if "--residual" in case and link is not None:
            values = values + link
        if "--norm layer" in case:
            values = F.layer_norm(values, values.shape[1:], weights[f"{norm}.weight"], weights[f"{norm}.bias"])
        return values.relu()

    link = own if index > 0 else None
    if "gcn" in case:
        out = F.linear(aggregated, part("lin.weight"), part("bias"))
    elif "sage" in case:
        out = F.linear(aggregated, part("lin_l.weight"), part("lin_l.bias")) + F.linear(own, part("lin_r.weight"))
    else:
        first = F.linear(aggregated, part("nn.lins.0.weight"), part("nn.lins.0.bias"))
        link = activate(first, link, f"convs.{index}.nn.norms.0")
        out = F.linear(link, part("nn.lins.1.weight"), part("nn.lins.1.bias"))
    return activate(out, link, f"norms.{index}") if hidden else out


def train(graph: Graph, case: str, weights: Weights) -> Iterator[float]:
    matrix = operator(graph, case)
    kind = torch.optim.SGD if "sgd" in case else torch.optim.Adam

    def loss(logits: Tensor) -> Tensor:
        if "tags" in case:
            return F.binary_cross_entropy_with_logits(logits[:TRAIN], graph.tags[:TRAIN].double())
        return F.cross_entropy(logits[:TRAIN], graph.labels[:TRAIN])

    def inputs(depth: int, last_is_hidden: bool) -> list[Tensor]:
        values = [graph.features]
        for index in range(depth):
            hidden = last_is_hidden or index + 1 < depth
            values.append(layer(weights, case, index, values[-1], matrix @ values[-1], hidden))
        return values

    def greedy_loss(index: int, own: Tensor) -> Tensor:
        out = layer(weights, case, index, own, matrix @ own, hidden=True)
        return loss(F.linear(out, weights[f"classifiers.{index}.weight"], weights[f"classifiers.{index}.bias"]))

    phases = [[index] for index in range(LAYERS)] if "layerwise" in case else [list(range(LAYERS))]
    for trained in phases:
        optimiser = kind(weights.values(), lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        for step in range(STEPS):
            if "--method" not in case:
                losses = [loss(inputs(LAYERS, last_is_hidden=False)[-1])]
            else:
                if step % LAZY_UPDATE == 0:
                    stores = [values.detach() for values in inputs(LAYERS - 1, last_is_hidden=True)]
                losses = [greedy_loss(index, stores[index]) for index in trained]
            optimiser.zero_grad()
            torch.autograd.backward(losses)
            optimiser.step()
            yield losses[-1].item()


def record(binary: str, graph: Graph, case: str) -> dict[str, object]:
    unused = "label" if "tags" in case else "tags"
    norm = "" if "--norm" in case else "--norm none "
    options = f"{case} {norm}{COMMON} --ignore-column {unused}"
    with tempfile.TemporaryDirectory() as run:
        untrained = ["--lr", "0", "--steps", "1", "--device", "cpu", "--out", run]
        subprocess.run([binary, "train", HERE, *options.split(), *untrained], check=True, capture_output=True)
        initial = load_file(Path(run) / "model.safetensors")
    weights = {name: tensor.double().requires_grad_() for name, tensor in sorted(initial.items())}
    losses = [round(loss, 7) for loss in train(graph, case, weights)]
    final = {name: [round(value, 6) for value in tensor.flatten().tolist()] for name, tensor in weights.items()}
    return {"options": f"{options} --lr {LEARNING_RATE} --steps {STEPS}", "losses": losses, "weights": final}


def main() -> None:
    graph = write_graph()
    lines = [json.dumps(record(sys.argv[1], graph, case), separators=(",", ":")) for case in CASES]
    (HERE / "pytorch.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
