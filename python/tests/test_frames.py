import numpy as np
import pandas as pd
import pytest

import lazygnn
from conftest import QUICK, SHOP, assert_same_predictions


def predictions(data=None, **options):
    return lazygnn.train(data, **QUICK, **options).predict()


def predictions_from_files(edges, nodes, **options):
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    return predictions(".", **options)


def test_frames_of_any_dtype_train_as_their_files_do(shop):
    edges, nodes = shop
    expected = predictions(SHOP)
    for data in [
        (edges, nodes),
        (edges.astype(object), nodes.astype(object)),
        (edges.convert_dtypes(), nodes.convert_dtypes()),
        (edges.astype("category"), nodes.astype({"label": "category", "material": "category"})),
        (edges.set_axis(range(5, len(edges) + 5)), nodes.set_index("id")),
        (edges, nodes.set_index("id").rename_axis(None)),
        (edges.to_numpy(), nodes),
        (SHOP / "edges.csv", nodes),
    ]:
        assert_same_predictions(predictions(data), expected)
    indexed = nodes.set_index("id")
    apart = predictions(edges, features=indexed.drop(columns="label"), labels=indexed.label.dropna())
    assert_same_predictions(apart, expected)


def test_column_options_apply_to_frames(shop):
    edges, nodes = shop
    edges["times"] = np.arange(len(edges)) % 5 + 1
    nodes = nodes.rename(columns={"id": "SKU", "label": "Shelf"})
    nodes["part"] = np.resize(["train", "train", "val", "test"], len(nodes))
    nodes["depot"] = pd.array(np.resize(np.array([10, 20, None]), len(nodes)), "Int64")
    nodes["notes"] = [[{"nested": [1]}]] * len(nodes)
    options = {
        "id_column": "sku",
        "label_column": "shelf",
        "split_column": "part",
        "weight_column": -1,
        "categorical_column": ["depot"],
        "ignore_column": "notes",
    }
    assert_same_predictions(predictions((edges, nodes), **options), predictions_from_files(edges, nodes, **options))


def test_frames_of_many_chunks_train_as_their_files_do():
    random, count = np.random.default_rng(0), 20_000
    ids = random.permutation(count) + 2**60
    nodes = pd.DataFrame({"id": ids, "label": ids % 3, "size": random.random(count), "even": ids % 2 == 0})
    edges = pd.DataFrame(random.choice(ids, (3 * count, 2)), columns=["source", "target"])
    vectors = nodes.assign(size=list(nodes[["size"]].to_numpy()))
    expected = predictions_from_files(edges, nodes)
    assert expected.ids.tolist() == ids.tolist()
    assert_same_predictions(predictions((edges, nodes)), expected)
    assert_same_predictions(predictions((edges, vectors)), expected)


def test_lists_are_feature_vectors_and_sets_of_classes(graph):
    edges = pd.DataFrame(graph.edges, columns=["source", "target"])
    tags = [[["a", "b"], ("b",), "c"][label] for label in graph.labels[1:]]
    nodes = pd.DataFrame({"id": range(150), "label": [None, *tags]})
    columns = pd.DataFrame(graph.features.astype(float)).add_prefix("x")
    expected = predictions_from_files(edges, nodes.assign(label=["", *map("|".join, tags)], **columns))
    assert expected.multi_label
    for vectors in [list(graph.features), graph.features.tolist()]:
        assert_same_predictions(predictions((edges, nodes.assign(x=vectors))), expected)


def test_new_frames_are_matched_by_id_and_column_name(shop):
    edges, nodes = shop
    model = lazygnn.train((edges, nodes.rename(columns={"label": "shelf"})), label_column="shelf", **QUICK)
    shuffled = nodes.drop(columns="label").sample(frac=1, random_state=0).iloc[:, ::-1]
    found = model.predict((edges, shuffled)).to_frame()
    assert found.id.tolist() == shuffled.id.tolist()
    pd.testing.assert_frame_equal(found.sort_values("id", ignore_index=True), model.predict().to_frame(), atol=1e-5)
    with pytest.raises(ValueError, match="lacks feature columns.*`price`"):
        model.predict((edges, shuffled.drop(columns="price")))


def test_new_data_takes_no_file_from_the_training_data(shop):
    model = lazygnn.train(edges=SHOP / "edges.csv", nodes=SHOP / "nodes.csv", **QUICK)
    with pytest.raises(ValueError, match="this data has none"):
        model.predict(edges=shop[0])


def test_bad_frames_are_refused_with_the_row_and_column(shop):
    edges, nodes = shop
    with pytest.raises(ValueError, match=r"edges: row 1 .*`P001` in column `product`.*no node"):
        lazygnn.train((edges, nodes[1:]))
    with pytest.raises(ValueError, match="nodes: row 241 .*earlier row"):
        lazygnn.train((edges, pd.concat([nodes, nodes])))
    with pytest.raises(ValueError, match="`inf` in column `price`"):
        lazygnn.train((edges, nodes.assign(price=np.inf)))
    with pytest.raises(ValueError, match="nodes: has no rows"):
        lazygnn.train((edges, nodes[:0]))
    with pytest.raises(ValueError, match="index of `labels` may or may not hold node ids"):
        lazygnn.train((edges, nodes.drop(columns="label")), labels=nodes.label[::-1])
    with pytest.raises(TypeError, match="`train_mask` goes with arrays"):
        lazygnn.train((edges, nodes), train_mask=np.ones(len(nodes), bool))
