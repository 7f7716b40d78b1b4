"""Searches on a real Ray, which test_ray.py runs in a network namespace. Each prints its findings.

The block, the metric and the callback live in `__main__`, as a user's would.
"""

import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import fastak as ak

import keras  # isort: skip
import ray

FOLDER = Path(sys.argv[2])
Y = np.arange(120) % 3
X = (np.eye(4)[Y] * 2 + np.random.default_rng(0).normal(0, 0.3, (120, 4))).astype("float32")


class Own(ak.Block):
    def build(self, hp, inputs):
        return keras.layers.Dense(hp.Choice("units", [8, 12, 16, 20]), activation="tanh")(inputs[0])


class ScaledRows(keras.metrics.Sum):
    """Has no `get_config`, so a copy that Keras made of it would forget its factor."""

    def __init__(self, factor=1):
        super().__init__(name="rows")
        self.factor = factor

    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(self.factor * keras.ops.sum(y_pred))


class Witness(keras.callbacks.Callback):
    """Notes each run, and calls `act(run, epoch)` before each epoch."""

    def __init__(self, act=lambda run, epoch: None):
        super().__init__()
        self.act, self.log = act, FOLDER / "runs"

    def on_train_begin(self, logs=None):
        units = self.model.trainable_weights[0].shape[1]
        node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else None
        with self.log.open("a") as file:
            print(json.dumps({"pid": os.getpid(), "node": node, "units": units}), file=file)
        self.run = len(runs())

    def on_epoch_begin(self, epoch, logs=None):
        self.act(self.run, epoch)


def runs():
    return [json.loads(line) for line in (FOLDER / "runs").read_text().splitlines()]


def once(name):
    try:
        (FOLDER / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def search(act=lambda run, epoch: None, epochs=6, **arguments):
    (FOLDER / "runs").write_text("")
    node = ak.Input()
    output = ak.ClassificationHead(metrics=[ScaledRows(7)])(Own()(node))
    defaults = {"max_trials": 4, "parallel_trials": 2, "learning_rate": 0.05, "ensemble": False}
    model = ak.AutoModel(node, output, seed=0, **defaults | arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(X, Y, epochs=epochs, validation_split=0.25, callbacks=[Witness(act)])
    trials = sorted((t for t in model._state.rows if t.values), key=lambda t: int(t.name))
    return {
        "trials": {t.name: [t.status, t.values, t.scores["loss"]] for t in trials},
        "rows": trials[0].scores["rows"],
        "accuracy": model.score(X, Y),
        "runs": runs(),
        "warnings": [f"{w.category.__name__}: {w.message}" for w in caught],
    }


def listening():
    tables = [Path(f"/proc/net/{name}") for name in ("tcp", "tcp6")]
    rows = [x.split() for path in tables if path.exists() for x in path.read_text().splitlines()]
    return sorted({row[1].partition(":")[0] for row in rows if row[3] == "0A"})


def packets_out():
    rows = [line.split() for line in Path("/proc/net/dev").read_text().splitlines()]
    return next(int(row[10]) for row in rows if row[0] == "out:")


def commands():
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.append(path.read_text().replace("\0", " "))
        except OSError:  # it has just ended
            continue
    return [command for command in found if command and "scenes.py" not in command]


def private():
    met = set()

    def act(run, epoch):
        if epoch == 1 and once("looked"):
            (FOLDER / "seen").write_text(json.dumps([listening(), commands()]))
        if epoch == 2 and run == 3 and once("killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        if epoch == 3 and not met:
            met.add(True)
            raise RuntimeError("Failed to get convolution algorithm.")

    def state():
        left = sorted(Path(tempfile.gettempdir()).glob(f"fastak-*/session_*_{os.getpid()}"))
        ours = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
        return repr([ours, signal.getsignal(signal.SIGTERM), left, ray.is_initialized()])

    before = state()
    found = search(act)
    found["listening"], found["commands"] = json.loads((FOLDER / "seen").read_text())
    found |= {"before": before, "after": state(), "packets": packets_out()}
    for _ in range(100):
        found["left"] = commands()
        time.sleep(0.1 * bool(found["left"]))
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("192.0.2.9", 9))
    return found | {"packets after one of ours": packets_out()}


def two_nodes():
    from ray.cluster_utils import Cluster

    from fastak.tuners.executors.ray._cluster import confined

    os.environ["RAY_TMPDIR"] = scratch = tempfile.mkdtemp(prefix="ray-", dir="/tmp")
    with confined():
        settings = {"num_cpus": 1, "object_store_memory": 100 << 20, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=settings)
        second = cluster.add_node(**settings)
        ray.init(cluster.address, log_to_driver=False)
    node, driver = second.node_id, os.getpid()
    raylet = second.all_processes["raylet"][0].process.pid

    def meet(run, epoch):
        """Hold the first run until the second node has one, and then end that node."""
        if ray.get_runtime_context().get_node_id() == node and epoch == 2:
            once("killed")
            os.kill(raylet, signal.SIGKILL)
            time.sleep(120)
        for _ in range(1200):
            time.sleep(0.1 * (epoch == 2 and not (FOLDER / "killed").exists()))

    def ctrl_c(run, epoch):
        if run == 2 and epoch == 2 and once("interrupted"):
            os.kill(driver, signal.SIGINT)
        time.sleep(0.2 * (FOLDER / "interrupted").exists())

    try:
        found = {"node": node, "lost": search(meet, directory=FOLDER)}
        found["alive"] = sum(each["Alive"] for each in ray.nodes())
        again = {"directory": FOLDER, "project_name": "again", "epochs": 30}
        found["interrupted"] = search(ctrl_c, **again)
        found["resumed"] = search(parallel_trials=None, **again)
        return found | {"still joined": ray.is_initialized()}
    finally:
        ray.shutdown()
        cluster.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)


def tasks():
    """Small data, so in folds. Each gives its trials' scores on Ray, and then here."""
    from fastak.tuners.executors.ray._cluster import joined
    from tests.serving.models import sales, shop

    long = {"predict_until": 3, "time_column": "day", "series_column": "shop"}
    fits = [
        (ak.StructuredDataRegressor(max_trials=3, refit=True), *shop()),
        (ak.TimeseriesForecaster(max_trials=2, **long), sales(), "units"),
    ]

    def scores(model, x, y, workers):
        model.set_params(seed=0, parallel_trials=workers).fit(x, y, epochs=3)
        return model.leaderboard().set_index("trial")["score"].to_dict()

    with joined(1):
        return [[scores(*fit, workers) for workers in (1, None)] for fit in fits]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    (FOLDER / "found.json").write_text(json.dumps(globals()[sys.argv[1]]()))
