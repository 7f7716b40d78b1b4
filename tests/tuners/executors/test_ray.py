"""`parallel_trials` with real processes. Ray only ever runs in a network namespace here."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.data import Source
from tests import namespace
from tests.helpers import ROOT, clusters, numpy, small, trainer_for

pytest.importorskip("ray", reason="needs the ray extra")

LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


def play(scene, folder):
    if reason := namespace.why_not():
        pytest.skip(reason)
    done = subprocess.run(
        [*namespace.PREFIX, sys.executable, Path(__file__).with_name("scenes.py"), scene, folder],
        env={name: v for name, v in os.environ.items() if name != "RAY_ADDRESS"}
        | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "found.json").read_text()), done.stdout


def statuses(search):
    return [status for status, *_ in search["trials"].values()]


@pytest.mark.slow
def test_a_private_ray_keeps_to_itself_and_outlives_a_killed_worker(tmp_path):
    found, output = play("private", tmp_path)
    assert "a private local Ray (2 worker(s)" in output
    assert statuses(found) == ["completed"] * 4
    assert found["accuracy"] > 0.9
    assert found["rows"] == pytest.approx(7 * 30, rel=1e-4)

    assert output.count("worker was lost") == 1
    assert len(found["runs"]) == 4 + 1
    fallbacks = [text for text in found["warnings"] if text.startswith("FallbackWarning")]
    assert len(fallbacks) == 1  # though each worker met the fault by itself
    assert "generic kernels" in fallbacks[0]

    assert found["listening"]
    assert set(found["listening"]) <= LOOPBACK
    assert any("raylet" in command for command in found["commands"])
    assert not any("dashboard.py" in command for command in found["commands"])
    assert found["packets"] == 0 < found["packets after one of ours"]
    assert found["left"] == []
    assert found["after"] == found["before"]


@pytest.mark.slow
@pytest.mark.nightly
def test_on_two_nodes_a_lost_node_and_ctrl_c_cost_no_finished_trial(tmp_path):
    found, output = play("two_nodes", tmp_path)
    lost = found["lost"]
    assert found["alive"] == 1
    assert statuses(lost) == ["completed"] * 4
    cut_off = [run for run in lost["runs"] if run["node"] == found["node"]]
    others = [run["units"] for run in lost["runs"] if run not in cut_off]
    assert len(cut_off) == output.count("worker was lost") == 1
    assert len(others) == 4
    assert cut_off[0]["units"] in others

    interrupted, resumed = found["interrupted"], found["resumed"]
    assert statuses(interrupted) == ["completed", "interrupted"]
    assert any("was interrupted" in text for text in interrupted["warnings"])
    assert interrupted["accuracy"] > 0.9
    assert resumed["trials"]["1"] == interrupted["trials"]["1"]
    assert statuses(resumed)[:2] == statuses(interrupted)
    assert [status in ("completed", "stopped") for status in statuses(resumed)[2:]] == [True] * 3
    assert len(resumed["runs"]) == 3
    assert found["still joined"]


@pytest.mark.slow
@pytest.mark.nightly
def test_tables_and_forecasts_score_on_ray_as_they_do_here(tmp_path):
    found, _ = play("tasks", tmp_path)
    for there, here in found:
        assert {"1", "2"} <= here.keys()
        assert there == pytest.approx(here, rel=1e-3)


def test_under_uv_a_private_ray_packs_no_folder(monkeypatch, tmp_path):
    from ray._private import worker
    from ray._private.runtime_env import uv_runtime_env_hook

    from fastak.tuners.executors.ray._cluster import confined

    command = ["uv", "run", "--no-project", "train.py"]
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: command)
    monkeypatch.chdir(tmp_path)
    with confined():
        assert not worker._maybe_modify_runtime_env(None, False)
    assert "working_dir" in worker._maybe_modify_runtime_env(None, False)  # for the user's own Ray


class Doubling(keras.Layer):
    def call(self, x):
        return 2 * x


def test_a_users_keras_objects_reach_a_worker_as_they_are():
    from ray import cloudpickle

    from fastak.tuners.executors.ray import _serialization

    def near(y_true, y_pred):
        return keras.ops.max(y_pred, axis=-1)

    class Holder(ak.Block):
        def __init__(self):
            super().__init__()
            self.frozen = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), Doubling()])
            self.frozen.trainable = False

        def build(self, hp, inputs):
            return self.frozen(inputs[0])

    x, y = clusters()
    metrics = [near, keras.metrics.MeanMetricWrapper(near, name="wrapped"), "auc"]
    head = ak.ClassificationHead(loss=keras.losses.CategoricalHinge(), metrics=metrics)
    trainer = trainer_for(small(Holder(), head, optimizer=keras.optimizers.SGD(0.3)), x, y)
    sent = cloudpickle.loads(_serialization.settings_of(trainer.problem))

    probabilities = [np.random.default_rng(0).dirichlet(np.ones(3), len(y)).astype("float32")]
    targets = trainer.problem.dataset.targets(np.arange(len(y)))
    assert sent["scorer"](targets, probabilities) == trainer.problem.scorer(targets, probabilities)
    here, there = (
        graph.topology.steps[0][0].frozen for graph in (trainer.problem.graph, sent["graph"])
    )
    np.testing.assert_array_equal(numpy(there(x)), numpy(here(x)))
    assert float(sent["graph"].recipes.optimizer.learning_rate) == pytest.approx(0.3)


def test_what_cannot_be_sent_is_named():
    from fastak.tuners.executors.ray import _serialization

    callback = keras.callbacks.Callback()
    callback.lock = threading.Lock()
    with pytest.raises(TypeError, match="parallel_trials sends .* cannot be pickled.*lock"):
        _serialization.settings_of(trainer_for(small(), *clusters(), callbacks=[callback]).problem)


def test_mapped_data_travels_without_being_copied_into_the_pickle(tmp_path):
    from ray import cloudpickle

    from fastak.tuners.executors.ray import _serialization

    trainer = trainer_for(small(), *clusters())
    mapped = np.memmap(tmp_path / "x", "float32", "w+", shape=(120, 1000))
    vars(trainer.problem.dataset)["source"] = Source({"x": mapped})
    buffers = []
    pickled = cloudpickle.dumps(_serialization.data_of(trainer.problem), 5, buffers.append)
    assert len(pickled) < mapped.nbytes / 10
    assert any(np.shares_memory(np.asarray(buffer), mapped) for buffer in buffers)
