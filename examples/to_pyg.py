"""Loads a lazygnn `model.safetensors` into PyTorch Geometric's GCNConv, SAGEConv or GINConv.

Run it to train a small model, and to compare PyG's probabilities with lazygnn's: python examples/to_pyg.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import MLP, GCNConv, GINConv, SAGEConv
from torch_geometric.utils import add_self_loops

import lazygnn


class Network(nn.Module):
    """Its parameters have the names of the file's tensors."""

    def __init__(self, description: dict[str, Any], features: int) -> None:
        super().__init__()
        network, preprocessing = description["network"], description["preprocessing"]
        self.kind, self.residual, self.scaling = network["model"], network["residual"], preprocessing["scaling"]
        self.is_row_gcn = self.kind == "gcn" and network["adjacency"] == "row"
        layers, hidden, classes = network["layers"], network["hidden"], len(preprocessing["class_names"])
        # The layer-wise methods give every graph layer a classifier, and the last one predicts.
        has_classifiers = network["method"] != "joint"
        hidden_layers = layers if has_classifiers else layers - 1
        widths = [features] + [hidden] * hidden_layers + [classes]

        def norm() -> nn.Module:
            return nn.LayerNorm(hidden) if network["norm"] == "layer" else nn.Identity()

        def conv(inputs: int, outputs: int) -> nn.Module:
            if self.kind == "sage":
                return SAGEConv(inputs, outputs)
            if self.kind == "gin":
                return GINConv(MLP([inputs, hidden, outputs], norm=norm()))
            return (
                GCNConv(inputs, outputs, normalize=False, aggr="mean") if self.is_row_gcn else GCNConv(inputs, outputs)
            )

        self.convs = nn.ModuleList(conv(*widths[index : index + 2]) for index in range(layers))
        self.norms = nn.ModuleList(norm() for _ in range(hidden_layers))
        self.classifiers = nn.ModuleList(nn.Linear(hidden, classes) for _ in range(layers) if has_classifiers)

    def scale(self, x: Tensor) -> Tensor:
        match self.scaling:
            case "row":
                return nn.functional.normalize(x, p=1)
            case {"standard": {"mean": mean, "deviation": deviation}}:
                return (x - x.new_tensor(mean)) / x.new_tensor(deviation)
        return x

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """The logits. `edge_index` has no repeats or self loops, and lists an undirected edge both ways."""
        x = self.scale(x)
        if self.is_row_gcn:
            edge_index, _ = add_self_loops(edge_index, num_nodes=len(x))
        for index, conv in enumerate(self.convs):
            link = x if self.residual and index > 0 else 0
            if self.kind == "gin" and self.residual:
                # Each of the perceptron's two layers has a link of its own, for which GINConv.forward has no place.
                summed = x + conv.propagate(edge_index, x=(x, x))
                link = conv.nn.norms[0](conv.nn.lins[0](summed) + link).relu()
                x = conv.nn.lins[1](link)
            else:
                x = conv(x, edge_index)
            if index < len(self.norms):
                x = self.norms[index](x + link).relu()
        return self.classifiers[-1](x) if self.classifiers else x


def load(path: Path) -> Network:
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["lazygnn"])
    tensors = load_file(path)
    first = {"gcn": "lin", "sage": "lin_l", "gin": "nn.lins.0"}[description["network"]["model"]]
    network = Network(description, features=tensors[f"convs.0.{first}.weight"].shape[1])
    # The only buffers are GINConv's epsilons, which stay 0.
    network.load_state_dict(tensors | dict(network.named_buffers()))
    return network.eval()


def main() -> None:
    data = KarateClub()[0]
    model = lazygnn.train(data, model="sage", split=[0.6, 0.2, 0.2], steps=50, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.safetensors"))
        network = load(Path(folder, "model.safetensors"))
    theirs = network(data.x, data.edge_index).softmax(dim=1)
    ours = torch.from_numpy(model.predict(device="cpu").probabilities)
    print(f"The probabilities differ by at most {(theirs - ours).abs().max():.1e}")


if __name__ == "__main__":
    main()
