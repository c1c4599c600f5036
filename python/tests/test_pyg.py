import numpy as np
import pytest

import lazygnn
from conftest import QUICK, assert_same_predictions

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")
to_pyg = pytest.importorskip("to_pyg")


def test_a_pyg_data_trains_as_its_arrays_do(graph):
    node, weights = np.arange(150), np.arange(len(graph.edges)) % 3 + 1.0
    parts: dict = {"train_mask": node < 60, "test_mask": node >= 100, "edge_weight": weights}
    tensors = {name: torch.tensor(part) for name, part in parts.items()}
    x = torch.tensor(graph.features, requires_grad=True)
    data = pyg.data.Data(x, torch.tensor(graph.edges.T.copy()), y=torch.tensor(graph.labels), **tensors)
    data.train_mask = torch.stack([data.train_mask, data.test_mask], dim=1)
    model = lazygnn.train(data, directed=True, **QUICK)
    assert_same_predictions(model.predict(), lazygnn.train(graph.arrays, directed=True, **parts, **QUICK).predict())
    assert_same_predictions(model.predict(pyg.data.Data(x, data.edge_index, edge_weight=weights)), model.predict())


@pytest.mark.parametrize("kind", ["gcn", "sage", "gin"])
@pytest.mark.parametrize(
    "options",
    [
        {"norm": "none", "scale_features": "none"},
        {"norm": "layer", "scale_features": "standard", "directed": True},
        {"norm": "layer", "residual": True, "scale_features": "row", "adjacency": "row"},
        {"norm": "none", "residual": True, "method": "layerwise", "feature_layout": "sparse"},
        {"norm": "layer", "method": "decoupled"},
        {"layers": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_pyg_gives_the_same_probabilities(graph, kind, options, multi_label):
    labels = np.c_[graph.labels == 0, graph.labels < 2] if multi_label else graph.labels
    # So few steps leave the probabilities short of 0 and 1, where wrong logits would hide.
    settings = QUICK | {"layers": 3, "steps": 5, "lr": 0.003, "eval_every": 0} | options
    model = lazygnn.train((graph.edges, graph.features, labels), model=kind, **settings)
    model.save("model.safetensors")

    edge_index = torch.tensor(graph.edges.T)
    if not options.get("directed"):
        edge_index = pyg.utils.to_undirected(edge_index)
    logits = to_pyg.load("model.safetensors")(torch.tensor(graph.features), edge_index).detach()
    theirs = logits.sigmoid() if multi_label else logits.softmax(dim=1)
    np.testing.assert_allclose(model.predict(device="cpu").probabilities, theirs, rtol=1e-3, atol=1e-30)


def test_the_example_runs(capsys):
    to_pyg.main()
    assert float(capsys.readouterr().out.split()[-1]) < 1e-5
