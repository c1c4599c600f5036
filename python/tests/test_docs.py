"""Runs the code in the manual, from a folder that holds the examples."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from conftest import ROOT


@pytest.fixture(autouse=True)
def examples(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def code_in(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.usefixtures("command")
def test_the_tutorial_leads_from_two_files_to_predictions(shop):
    subprocess.run(["bash", "-euo", "pipefail", "-c", code_in("tutorial.md", "sh")], check=True)
    nodes, labels, newer = shop[1], pd.read_csv("labels.csv"), pd.read_csv("newer-labels.csv")
    assert labels.id.tolist() == nodes.id.tolist()
    assert (labels.label == nodes.label)[nodes.label.notna()].mean() > 0.85
    assert newer.set_index("id").label["P241"] == "kitchen"

    names: dict = {}
    exec(code_in("tutorial.md", "python"), names)
    assert names["labels"].label.tolist() == labels.label.tolist()


def test_the_python_page_runs():
    names: dict = {}
    exec(code_in("python.md", "python"), names)
    assert names["scores"]["test"]["f1"] > 0.8
