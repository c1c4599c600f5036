import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lazygnn
from conftest import QUICK, SHOP, assert_same_predictions


def test_python_and_the_command_give_the_same_model_and_results(command):
    def run(*arguments):
        return subprocess.run([command, *arguments], check=True, capture_output=True).stdout

    flags = (
        "--steps 20 --hidden 16 --device cpu --model sage --fanout 4,3 --split 0.5,0.25,0.25 --residual --out theirs"
    )
    run("train", SHOP, *flags.split())
    options: dict = {"model": "sage", "fanout": (4, 3), "split": np.array([0.5, 0.25, 0.25]), "residual": True}
    model = lazygnn.train(SHOP, out=Path("ours"), **options, **QUICK)
    assert Path("ours/model.safetensors").read_bytes() == Path("theirs/model.safetensors").read_bytes()

    run("predict", "theirs", "--out", "labels.csv")
    pd.testing.assert_frame_equal(model.predict().to_frame(), pd.read_csv("labels.csv"), check_dtype=False)
    run("predict", "theirs", "--embeddings", "--out", "vectors.npy")
    np.testing.assert_array_equal(model.embed().vectors, np.load("vectors.npy"))
    scores = json.loads(run("evaluate", "theirs", "--json"))
    assert model.evaluate() == {key: scores[key] for key in ("class_names", "train", "val", "test")}


def test_without_out_nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.mkdtemp(dir=tmp_path))
    model = lazygnn.train("demo", **QUICK)
    assert [path.is_dir() for path in tmp_path.rglob("*")] == [True]
    assert model.summary is not None and model.summary["run_dir"] is None
    assert model.embed().vectors.shape == (20_000, 16)


def test_a_run_folder_and_a_saved_file_reopen(shop):
    model = lazygnn.train(SHOP, out="run", **QUICK)
    model.save("model.safetensors")
    from_folder, from_file = lazygnn.load("run"), lazygnn.load("model.safetensors")
    assert from_folder.evaluate() == from_file.evaluate(shop) == model.evaluate()
    assert from_folder.summary is not None and from_folder.summary["test_f1"] == model.evaluate()["test"]["f1"]
    assert from_file.summary is None
    assert_same_predictions(from_file.predict(SHOP), model.predict())
    with pytest.raises(ValueError, match="no data was named"):
        from_file.predict()


def test_keywords_win_over_a_config_file(graph):
    Path("recipe.toml").write_text('data = "demo"\nsteps = 7\nhidden = 4\n')
    model = lazygnn.train(graph.arrays, config="recipe.toml", hidden=8, device="cpu")
    assert model.summary is not None and model.summary["steps"] == 7
    assert model.embed().vectors.shape == (150, 8)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"hiden": 8}, TypeError, "unexpected keyword argument 'hiden'"),
        ({"hiden": None}, TypeError, "unexpected keyword argument 'hiden'"),
        ({"hidden": "wide"}, ValueError, "hidden: invalid type"),
        ({"hidden": object()}, TypeError, "cannot be of type object"),
        ({"model": "gat"}, ValueError, "model: `gat` is not one of gcn,sage,gin"),
        ({"dropout": 2}, ValueError, "dropout must be from 0"),
        ({"threads": 0}, ValueError, "threads must be from 1"),
        ({"out": SHOP}, ValueError, "never overwritten"),
        ({"out": SHOP / "nodes.csv" / "run"}, NotADirectoryError, "cannot write"),
        ({"nodes": "absent.csv"}, FileNotFoundError, "absent.csv"),
        ({"labels": [0, 1]}, TypeError, "`labels` cannot come from memory"),
        ({"lr": 1e12, "optimizer": "sgd", "norm": "none"}, RuntimeError, "stopped being finite.*standard$"),
    ],
)
def test_bad_options_raise_ordinary_exceptions(options, kind, message):
    with pytest.raises(kind, match=message):
        lazygnn.train(SHOP, **QUICK | options)


def test_other_mistakes_raise_ordinary_exceptions():
    with pytest.raises(TypeError, match="not this int"):
        lazygnn.train(3)  # type: ignore[arg-type]
    with pytest.raises(FileNotFoundError):
        lazygnn.load("absent")
    with pytest.raises(ValueError, match="damaged"):
        lazygnn.load(SHOP / "nodes.csv")
    model = lazygnn.train(SHOP, **QUICK)
    with pytest.raises(TypeError, match="'steps'"):
        model.predict(steps=3)
    with pytest.raises(FileNotFoundError):
        model.save("absent/model.safetensors")
