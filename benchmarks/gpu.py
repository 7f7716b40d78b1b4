"""Times fastak on the device and the backend that it finds. It needs no network and no install.

Usage: python benchmarks/gpu.py [mnist.npz]

Without a file it generates data of MNIST's shape, which is good for timings only. Without a GPU it
runs small, and its figures say nothing about one.
"""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from _common import header, in_fresh_process, load, medians, report

if importlib.util.find_spec("tensorflow") is None:
    os.environ.setdefault("KERAS_BACKEND", "jax")
# Otherwise this process would take the whole GPU, and leave none for the one that it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import keras
from _steps import NETWORKS, epoch, stock_and_generic, training_step

from fastak.backend import framework

RECURRENT = {
    "Bidirectional LSTM, 128x32": lambda: [
        keras.Input((128, 32)),
        keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True)),
    ]
}


def generated(rows):
    y = np.arange(rows) % 10
    x = np.random.default_rng(0).integers(0, 128, (rows, 28, 28), dtype="uint8")
    x[np.arange(rows), 2 * y + 4] += 127
    return x, y


def epochs(x, y, rounds):
    calls = {
        "plain": epoch(x, y),
        "with augmentation": epoch(x, y, augment=True),
        "on generic kernels": epoch(x, y, kernels="generic"),
    }
    for name, seconds in medians(calls, rounds).items():
        report(f"An epoch of {len(x):,} images, {name}", f"{seconds:.3f} s")


def stock_against_generic(batch, steps):
    for name, layers in (NETWORKS | RECURRENT).items():
        models = stock_and_generic(layers)
        x = (
            np.random.default_rng(0)
            .normal(size=(batch, *models[0].input_shape[1:]))
            .astype("float32")
        )
        expected, found = (keras.ops.convert_to_numpy(model(x)) for model in models)
        gap = np.abs(found - expected).max() / np.abs(expected).max()
        calls = {
            kind: training_step(
                m, x, xla=all(layer.supports_jit for layer in m._flatten_layers()), steps=steps
            )
            for kind, m in zip(("stock", "generic"), models, strict=True)
        }
        times = ", ".join(
            f"{kind} {s / steps * 1e3:.2f} ms" for kind, s in medians(calls, 3).items()
        )
        report(
            name, f"{times} a step; outputs differ by {gap:.1e} of their range", "1e-2", gap < 1e-2
        )


def without_cudnn(x, y):
    """Fit in a process in which files that are not libraries stand in front of cuDNN's."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        np.savez(data, x_train=x, y_train=y, x_test=x[:1000], y_test=y[:1000])
        # The frameworks find cuDNN as the package `nvidia.cudnn`, or on the library path.
        shadow = Path(folder, "nvidia", "cudnn", "lib")
        shadow.mkdir(parents=True)
        (shadow.parent / "__init__.py").touch()
        for part in ("", "_ops", "_cnn", "_adv", "_graph", "_heuristic", "_engines_precompiled"):
            for version in (8, 9):
                (shadow / f"libcudnn{part}.so.{version}").write_text("not a library")
        paths = {"LD_LIBRARY_PATH": str(shadow), "PYTHONPATH": folder}
        env = {
            name: os.pathsep.join(filter(None, (p, os.getenv(name)))) for name, p in paths.items()
        }
        run = in_fresh_process("_fit_fastak.py", env=env, data=data, epochs=2, max_trials=1, seed=0)
    measured = f"finished in {run['seconds']:.1f} s on {run['kernels']!r} kernels"
    if run["kernels"] == "cudnn":
        measured += ": cuDNN loaded after all, so this shows nothing"
    report("With cuDNN made unloadable", f"{measured}, training accuracy {run['accuracy']:.1%}")


def main(mnist=None):
    gpus = framework.gpus()
    header(f"{gpus[0].name if gpus else 'No GPU: a small run on the CPU'}, with {framework.NAME}")
    rows = 60_000 if gpus else 3000
    x, y = (array[:rows] for array in (load(mnist)[:2] if mnist else generated(rows)))
    epochs(x, y, rounds=5 if gpus else 1)
    stock_against_generic(*((256, 20) if gpus else (4, 1)))
    without_cudnn(x[:6000], y[:6000])


if __name__ == "__main__":
    main(*sys.argv[1:])
