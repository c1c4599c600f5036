import numpy as np
import pytest
import scipy.sparse

import lazygnn
from conftest import QUICK, assert_same_predictions


def predictions(data=None, **options):
    return lazygnn.train(data, **QUICK, **options).predict()


def adjacency(graph):
    return scipy.sparse.coo_array((np.ones(len(graph.edges)), graph.edges.T), shape=(150, 150))


@pytest.mark.parametrize("directed", [False, True])
def test_arrays_in_any_layout_train_as_their_npy_files_do(graph, directed):
    edges, features, labels = graph.arrays
    for name, values in [("edges", edges), ("features", features), ("labels", labels)]:
        np.save(f"{name}.npy", values)
    expected = predictions(".", directed=directed)
    for data in [
        (edges, features, labels),
        (edges.T.copy(), np.asfortranarray(features), labels[:, None]),
        (edges.astype(">u2"), features.astype(">f8"), labels.astype(float)),
        (edges.tolist(), np.repeat(features, 2, axis=1)[:, ::2], labels.tolist()),
        (adjacency(graph), features, labels),
        (scipy.sparse.csc_matrix(adjacency(graph)), features, labels),
        (edges, "features.npy", labels),
    ]:
        assert_same_predictions(predictions(data, directed=directed), expected)


def test_sparse_features_train_as_dense_ones_do(graph):
    sparse = (graph.edges, scipy.sparse.coo_array(graph.features), graph.labels)
    assert_same_predictions(predictions(sparse), predictions(graph.arrays))


def test_weights_count_as_a_weight_column_does(graph):
    weights = np.arange(len(graph.edges)) % 4
    np.savetxt("edges.csv", np.c_[graph.edges, weights], "%d", ",", header="source,target,weight", comments="")
    weighted = predictions(graph.arrays, edge_weight=weights)
    assert_same_predictions(weighted, predictions(("edges.csv", graph.features, graph.labels)))
    assert not np.array_equal(weighted.probabilities, predictions(graph.arrays).probabilities)


def test_masks_are_the_split_and_negative_labels_are_left_out(graph):
    node = np.arange(150)
    graph.labels[:10] = -1
    model = lazygnn.train(graph.arrays, train_mask=node < 60, val_mask=node // 30 == 2, test_mask=node >= 100, **QUICK)
    scores = model.evaluate()
    assert [scores[part]["nodes"] for part in ("train", "val", "test")] == [50, 30, 50]


@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()])
def test_labels_may_be_text(graph, dtype):
    labels = np.array(["a", "b", "c"], dtype)[graph.labels]
    labels[0], graph.labels[0] = None if dtype is object else "", -1
    named = predictions((graph.edges, graph.features, labels))
    assert named.classes.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(named.probabilities, predictions(graph.arrays).probabilities)


def test_a_matrix_of_flags_is_multi_label(graph):
    flags = np.c_[graph.labels == 0, graph.labels < 2]
    found = lazygnn.train((graph.edges, graph.features, flags), steps=200, device="cpu").predict()
    assert (found.labels == flags).mean() > 0.95
    assert found.to_frame().label[:3].tolist() == [[0, 1], [1], []]


def test_a_model_predicts_on_a_new_graph_without_labels(graph):
    model = lazygnn.train(graph.arrays, **QUICK)
    backwards = (149 - graph.edges, graph.features[::-1])
    for data in [backwards, (*backwards, np.full(150, -1))]:
        np.testing.assert_allclose(model.predict(data).probabilities[::-1], model.predict().probabilities, atol=1e-5)


def test_edges_and_labels_alone_suffice(graph):
    model = lazygnn.train(edges=graph.edges, labels=graph.labels, **QUICK)
    assert (model.predict(edges=graph.edges).labels == graph.labels).mean() > 0.9


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"edges": [[0, 150]]}, ValueError, "node 150, but there are only 150"),
        ({"edges": [[0, -1]]}, ValueError, "holds -1, which is not an id"),
        ({"edges": np.ones((150, 150))}, ValueError, r"shape \(150, 150\)"),
        ({"edges": scipy.sparse.eye_array(3)}, ValueError, "3 x 3, but the data has 150 nodes"),
        ({"edges": None}, TypeError, "no `edges`"),
        ({"features": np.full((150, 2), np.nan)}, ValueError, "features: row 0, column 0.*NaN"),
        ({"features": np.ones((150, 2, 2))}, ValueError, "more than two dimensions"),
        ({"features": np.full((150, 2), "a")}, TypeError, "`features` must be an array of numbers"),
        ({"labels": [0, 1]}, ValueError, "labels: has 2 rows"),
        ({"labels": np.full(150, 0.5)}, ValueError, "label 0.5"),
        ({"edge_weight": [1.0]}, ValueError, "but 1 weights"),
        ({"train_mask": [0, 1, 2]}, TypeError, "boolean for each node"),
        ({"train_mask": [True]}, ValueError, "train_mask: has 1 rows"),
        ({"train_mask": [True] * 150, "test_mask": [True] * 150}, ValueError, "both a training node and a test"),
        ({"label_column": "y"}, ValueError, "options for tables do not apply"),
    ],
)
def test_bad_arrays_are_refused_by_name(graph, change, kind, message):
    with pytest.raises(kind, match=message):
        lazygnn.train(**vars(graph) | change, **QUICK)
