"""Small data and small models, for tests that are about something else."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import fastak as ak
from fastak.backend import KernelManager
from fastak.data import Splitting, read
from fastak.training import Scorer, Trainer
from fastak.training._problem import SearchProblem
from fastak.tuners.executors._local import LocalExecutor

ROOT = Path(__file__).parent.parent
BACKEND = keras.backend.backend()
QUICK = {"epochs": 8, "validation_split": 0.25}

only_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="is about TensorFlow")
only_torch = pytest.mark.skipif(BACKEND != "torch", reason="is about PyTorch")
only_jax = pytest.mark.skipif(BACKEND != "jax", reason="is about JAX")


def stripes(rows=96, shape=(8, 8), classes=3, seed=0):
    """Noisy uint8 images in which the class says which line is bright."""
    labels = np.arange(rows) % classes
    images = np.random.default_rng(seed).integers(0, 64, (rows, *shape), dtype="uint8")
    images[np.arange(rows), labels * 2] += 190
    return images, labels


def gradients(rows=40, side=32):
    """Smooth colour images, like photos. The class says whether red or blue is brighter."""
    labels, rng = np.arange(rows) % 2, np.random.default_rng(0)
    ramps = np.linspace(0, 100, side)[:, None, None] * rng.random((rows, 1, 1, 3))
    images = np.repeat(ramps, side, axis=2)
    images[np.arange(rows), :, :, 2 * labels] += 120
    return images.astype("uint8"), labels


def clusters(rows=120, classes=3, noise=0.3, seed=0):
    labels = np.arange(rows) % classes
    points = np.eye(4)[labels] * 2 + np.random.default_rng(seed).normal(0, noise, (rows, 4))
    return points.astype("float32"), labels


def reviews(rows=160, seed=0):
    """Texts in several scripts, in which one word says the class."""
    rng = np.random.default_rng(seed)
    telling = [["awful", "难吃", "ужасно"], ["great", "好吃", "👍"]]
    filler = ["the", "film", "was", "这个", "真", "très", "oh,"]
    texts = [
        " ".join(rng.permutation([rng.choice(telling[i % 2]), *rng.choice(filler, i % 5)]))
        for i in range(rows)
    ]
    return texts, np.array(["bad", "good"] * (rows // 2))


def as_bytes(texts, width=48):
    return np.array([list(text.encode().ljust(width, b"\0")) for text in texts], "uint8")


class Small(ak.Block):
    def build(self, hp, inputs):
        return keras.layers.Dense(hp.Choice("units", [8, 16]), activation="tanh")(inputs[0])


def small(block=None, head=None, **arguments):
    """An estimator over vectors that compiles quickly, and learns in a few steps."""
    node = ak.Input()
    output = (head or ak.ClassificationHead())((block or Small())(node))
    defaults = {"max_trials": 1, "seed": 0, "verbose": 0, "learning_rate": 0.05}
    return ak.AutoModel(node, output, **defaults | arguments)


def trainer_for(estimator, x, y, *, splitting=None, kernels="auto", **settings):
    graph = estimator._graph()
    dataset = read(
        x,
        y,
        graph.topology.inputs,
        graph.heads,
        splitting=splitting or Splitting(fraction=0.25),
        seed=0,
    )
    scorer = Scorer(graph.heads, dataset.specs)
    return Trainer(
        SearchProblem(graph, dataset, scorer, KernelManager(kernels), seed=0, **settings)
    )


def serial(trainer):
    executor = LocalExecutor(trainer.problem.kernels)
    executor.start(trainer.problem)
    return executor


def trials_of(estimator):
    """The leaderboard's rows that count as trials, in the order in which they ran."""
    board = estimator.leaderboard()
    board = board[board["trial"].str.isdigit()]
    return board.sort_values("trial", key=lambda names: names.astype(int)).reset_index(drop=True)


class Runs(keras.callbacks.Callback):
    """Counts the models that were trained."""

    count = 0

    def on_train_begin(self, logs=None):
        self.count += 1


def numpy(tensor):
    return keras.ops.convert_to_numpy(tensor)


def start_python(*arguments, backend=BACKEND, **options):
    path = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    environment = {**os.environ, "KERAS_BACKEND": backend, "PYTHONPATH": path}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, **pipes | options
    )


def run_python(*arguments, **options):
    process = start_python(*arguments, **options)
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return output


def photo_folder(root, each=12, side=24, classes=("blå", "red")):
    """Class folders of JPEG and PNG files in several sizes, in which the colour says the class."""
    rng = np.random.default_rng(0)
    for number, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for i in range(each):
            pixels = rng.integers(0, 80, (side + i % 3 * 8, side + i % 2 * 12, 3), dtype="uint8")
            pixels[..., 2 - 2 * number] += 170
            Image.fromarray(pixels).save(root / name / f"{i:02}.{'JPG' if i % 2 else 'png'}")
    return root


def real_data(name):
    path = Path(os.environ.get("FASTAK_DATA", ""), name)
    if not path.exists():
        pytest.skip(f"set FASTAK_DATA to a folder that holds {name}")
    return path


def nightly_except(values, *kept):
    """Parameters of a slow test, of which CI runs only those that are `kept`."""
    return [v if v in kept else pytest.param(v, marks=pytest.mark.nightly) for v in values]
