"""Times fastak on the device and the backend that it finds. It needs no network and no install.

Usage: python benchmarks/gpu.py [mnist.npz]

Without a file it generates data of MNIST's shape, which is good for timings only. Without a GPU it
runs small, and its figures say nothing about one.
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
from _common import header, in_fresh_process, load, medians, report

if importlib.util.find_spec("tensorflow") is None:
    os.environ.setdefault("KERAS_BACKEND", "jax")

import _stock
from _steps import NETWORKS, Epoch, stock_and_generic, training_step

import fastak as ak
from fastak.backend import ExecutionConfig, framework

import keras  # isort: skip (after fastak, which sets how the framework starts)

GOALS = {"H100": 0.3, "H200": 0.3, "T4": 2.0}  # seconds for an epoch
LAST_START = 360  # seconds, so that the whole ends within 8 minutes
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


def epochs(x, y, gpu):
    calls = {
        "plain": Epoch(x, y),
        "with augmentation": Epoch(x, y, augment=True),
        "on generic kernels": Epoch(x, y, kernels="generic"),
    }
    goal = next((seconds for name, seconds in GOALS.items() if gpu and name in gpu.name), None)
    for name, seconds in medians(calls, rounds=5 if gpu else 1).items():
        met = seconds < goal if goal and name == "plain" else None
        report(f"An epoch of {len(x):,} images, {name}", f"{seconds:.3f} s", f"{goal} s", met)
    report("GPU utilisation over such epochs", utilisation(calls["plain"]) if gpu else "no GPU")


def utilisation(work, seconds=5):
    """The share of the time in which a kernel was running, as the driver samples it."""
    if not shutil.which("nvidia-smi"):
        return "unknown without nvidia-smi"
    device = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"]
    command = ["nvidia-smi", f"--id={device}", *query]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sampler:
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                work()
        finally:
            sampler.terminate()
        samples = [int(word) for word in sampler.stdout.read().split() if word.isdigit()]
    return f"{statistics.median(samples):.0f}%" if samples else "not reported by this GPU"


def against_keras(x, y, batch):
    task = "images", x[..., None], y, 0, batch
    seconds = {
        "fastak": _stock.ours(*task),
        "stock Keras and its layers": _stock.theirs(*task),
        "stock Keras, image by image on the host": _stock.theirs(*task, on_host=True),
    }
    for name, found in seconds.items():
        measured = f"{found:.3f} s, {found / seconds['fastak']:.1f} times fastak's"
        report(f"An augmented epoch of one network, {name}", measured)


def time_to_99(mnist, limits):
    work = "A whole fit to 99% on MNIST's test rows"
    if not mnist:
        report(work, "needs mnist.npz")
        return
    for limit in limits:
        run = in_fresh_process("_fit_fastak.py", data=mnist, time_limit=limit, seed=0)
        if reached := run["accuracy"] >= 0.99:
            break
    report(work, f"{run['accuracy']:.2%} in {run['seconds']:.1f} s", "99%", reached)


def autotuning(x, y, seconds):
    """XLA times each new convolution's algorithms, which a short limit may not win back."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        np.savez(data, x_train=x[1000:], y_train=y[1000:], x_test=x[:1000], y_test=y[:1000])
        for name, flag in {"with": "", "without": "--xla_gpu_autotune_level=0"}.items():
            env = {"XLA_FLAGS": f"{os.getenv('XLA_FLAGS', '')} {flag}".strip()}
            run = in_fresh_process("_fit_fastak.py", env=env, data=data, time_limit=seconds, seed=0)
            measured = f"{run['accuracy']:.2%} after {run['trials']} trial(s)"
            report(f"A fit of {seconds} s, {name} autotuning", measured)


def augmentation(batch, steps):
    """Many batches a dispatch, as in training, and only a number comes back."""
    layer = ak.layers.Augment(crop=(224, 224), rotation=0.05, flip="horizontal", zoom=0.1)
    images = np.random.default_rng(0).integers(0, 256, (batch, 256, 256, 3), "uint8")
    layer.build(images.shape)

    def step(data, rows, lr_factor):
        return [keras.ops.mean(layer(data, training=True))]

    run = framework.compile_steps(step, layer.variables, ExecutionConfig())
    data, zeros = framework.to_device(images), np.zeros(steps, "int32")
    calls = {"": lambda: framework.to_host(run(data, zeros, zeros, np.int32(steps)))}
    rate = batch * steps / medians(calls, 3)[""]
    report("Cropping, rotating, flipping and zooming 256x256x3", f"{rate:,.0f} images a second")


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
    if run["kernels"] == "cudnn" or not framework.gpus():
        measured += " (cuDNN was not needed or loaded after all, so this shows nothing)"
    report("With cuDNN made unloadable", f"{measured}, training accuracy {run['accuracy']:.1%}")


def main(mnist=None):
    start, gpu = time.monotonic(), next(iter(framework.gpus()), None)
    header(f"{gpu.name if gpu else 'No GPU: a small run on the CPU'}, with {framework.NAME}")
    rows = 60_000 if gpu else 1200
    x, y = (array[:rows] for array in (load(mnist)[:2] if mnist else generated(rows)))
    parts = {
        epochs: (x, y, gpu),
        without_cudnn: (x[:6000], y[:6000]),
        stock_against_generic: (256, 20) if gpu else (4, 1),
        augmentation: (256, 20) if gpu else (4, 1),
        time_to_99: (mnist, (5, 10, 20) if gpu else (10,)),
        autotuning: (x, y, 15 if gpu else 2),
        against_keras: (x, y, 512 if gpu else 128),
    }
    unfinished = []
    for part, arguments in parts.items():
        try:
            if time.monotonic() - start > LAST_START:
                raise TimeoutError(f"No part starts after {LAST_START} s.")
            part(*arguments)
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            unfinished.append(part.__name__)
    report("In all", f"{time.monotonic() - start:.0f} s")
    return f"Not finished: {', '.join(unfinished)}" if unfinished else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
