import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SHOP = ROOT / "examples" / "shop"
QUICK: dict[str, Any] = {"steps": 20, "hidden": 16, "device": "cpu"}


@dataclass
class Graph:
    edges: np.ndarray
    features: np.ndarray
    labels: np.ndarray

    @property
    def arrays(self):
        return self.edges, self.features, self.labels


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def graph():
    """Three classes. Edges stay inside a class, go from the lower node to the higher, and do not repeat."""
    random, nodes = np.random.default_rng(0), 150
    labels = np.arange(nodes) % 3
    pairs = np.sort(random.integers(nodes, size=(1500, 2)))
    edges = np.unique(pairs[(labels[pairs[:, 0]] == labels[pairs[:, 1]]) & (pairs[:, 0] != pairs[:, 1])], axis=0)
    features = (np.eye(3, 5)[labels] + random.random((nodes, 5))) * (random.random((nodes, 5)) < 0.7)
    return Graph(edges, features.astype(np.float32), labels)


@pytest.fixture
def shop():
    return pd.read_csv(SHOP / "edges.csv"), pd.read_csv(SHOP / "nodes.csv")


@pytest.fixture
def command():
    return shutil.which("lazygnn") or pytest.skip("the lazygnn command is not on PATH")


def assert_same_predictions(one, other):
    np.testing.assert_array_equal(one.ids, other.ids)
    np.testing.assert_array_equal(one.classes, other.classes)
    np.testing.assert_array_equal(one.probabilities, other.probabilities)
