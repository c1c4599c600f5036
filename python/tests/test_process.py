"""How training shares the interpreter: imports, threads, signals and logging."""

import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import lazygnn
from conftest import QUICK, SHOP, assert_same_predictions

ENDLESS: dict = QUICK | {"steps": 10**9, "patience": 0, "eval_every": 0}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True, timeout=120)


def test_arrays_need_no_pandas_scipy_or_torch_and_print_nothing():
    done = run_python("""
import sys
sys.modules.update(pandas=None, scipy=None, torch=None)
import lazygnn
print(lazygnn.train(([[0, 1]], [[1], [2], [3]], ["a", "a", "b"]), steps=1).predict().classes)
""")
    assert (done.stdout, done.stderr) == ("['a' 'b']\n", "")


def test_messages_go_to_logging(caplog, shop):
    edges, nodes = shop
    with caplog.at_level(logging.INFO, "lazygnn"):
        lazygnn.train(shop, **QUICK).evaluate((edges, nodes.replace("office", "toys")))
    assert ("lazygnn", logging.INFO, "Read as tables.") in caplog.record_tuples
    assert [level for _, level, message in caplog.record_tuples if "`toys`" in message] == [logging.WARNING]


def test_another_thread_runs_meanwhile_and_ctrl_c_stops_at_a_checkpoint(graph):
    def interrupt_once_training():
        while not (Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").stat().st_size):
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        lazygnn.train(graph.arrays, out="run", **ENDLESS)

    stopped = lazygnn.load("run").summary
    assert stopped is not None and stopped["ending"] == "stopped"
    steps = stopped["steps"] + 10
    resumed = lazygnn.train(graph.arrays, resume="run", steps=steps)
    assert_same_predictions(resumed.predict(), lazygnn.train(graph.arrays, **{**ENDLESS, "steps": steps}).predict())


def test_the_progress_callback_may_stop_the_run():
    def stop_after_a_step(progress: lazygnn.Progress):
        if progress.step > 0:
            raise LookupError(progress.steps)

    with pytest.raises(LookupError, match=str(10**9)):
        lazygnn.train(SHOP, progress=stop_after_a_step, **ENDLESS)


def test_a_forked_child_trains_after_its_parent_has():
    done = run_python("""
import multiprocessing, lazygnn
def score(threads):
    return lazygnn.train("demo", steps=3, device="cpu", threads=threads).summary["test_f1"]
first = score(2)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(score, [1]).get(100) == [first])
""")
    assert done.stdout == "True\n"
