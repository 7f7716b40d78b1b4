"""Episodes, augmentation against tf.data, streaming, and photos.

Usage: python benchmarks/data.py DATA_FOLDER [episodes|augmentation|streaming|cap|photos]...
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _common import header, load, medians, report

import fastak as ak
from fastak.backend import ExecutionConfig, KernelManager, framework
from fastak.blocks.graph._graph import Graph
from fastak.data import Splitting, read
from fastak.training import Scorer, Trainer, TrainRequest

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)
from fastak.training._problem import SearchProblem


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def episodes(data):
    import tensorflow as tf

    rng = np.random.default_rng(0)
    sources = [
        (np.ones((142_858, 28, 28), "uint8"), rng.permutation(142_858) % 1429) for _ in range(7)
    ]
    first = timed(lambda: next(ak.Episodes(sources, seed=0)))
    report(
        "First episode of 10,003 classes and a million images", f"{first:.2f} s", "1 s", first < 1
    )

    def per_class(classes):
        x, y = sources[0]
        each = [
            tf.data.Dataset.from_tensor_slices(x[y == k]).shuffle(100).repeat()
            for k in range(classes)
        ]
        chosen = tf.data.Dataset.from_tensor_slices(np.arange(5).repeat(16))
        next(iter(tf.data.Dataset.choose_from_datasets(each, chosen).batch(80)))

    report(
        "The same with a shuffled `tf.data` dataset a class, for 1,429 classes",
        f"{timed(lambda: per_class(1429)):.1f} s",
    )

    with np.load(data / "omniglot" / "omniglot28.npz") as file:
        stream = ak.Episodes([(file["x_background"], file["y_background"])], seed=0)
    rate = 2000 / medians({"": lambda: sum(1 for _ in stream.take(2000))}, 5)[""]
    report("Omniglot episodes, 5-way 1-shot", f"{rate:,.0f} a second", "2,000", rate >= 2000)


def augmentation(data):
    import tensorflow as tf

    def stock():
        steps = keras.layers
        return keras.Sequential(
            [
                *(steps.Resizing(256, 256), steps.RandomCrop(224, 224), steps.RandomRotation(0.05)),
                *(steps.RandomFlip("horizontal"), steps.RandomZoom(0.1)),
            ]
        )

    images = np.random.default_rng(0).integers(0, 256, (256, 256, 256, 3), dtype="uint8")
    resident, rows = framework.to_device(images), tf.data.Dataset.from_tensor_slices(images)
    resize = ak.layers.Resizing(256, 256)
    augment = ak.layers.Augment(crop=(224, 224), rotation=0.05, flip="horizontal", zoom=0.1)

    def ours(source, batch):
        return [augment(resize(framework.gather(source, batch)), training=True)]

    # As in a training step with convolutions on a CPU, where only the augmentation is under XLA.
    compiled = framework.compile_call(ours, augment.variables, ExecutionConfig(xla=False))
    for size in (32, 64, 128, 256):
        one, many, threads = stock(), stock(), tf.data.AUTOTUNE
        before = rows.map(lambda x, f=one: f(x[None], training=True)[0], threads).batch(size)
        after = rows.batch(size).map(lambda x, f=many: f(x, training=True), threads)
        batches = np.arange(256, dtype="int32").reshape(-1, size)
        seconds = medians(
            {
                "ours": lambda batches=batches: [compiled(resident, b)[0].shape for b in batches],
                "before": lambda stream=before: [x.shape for x in stream.prefetch(2)],
                "after": lambda stream=after: [x.shape for x in stream.prefetch(2)],
            },
            rounds=3,
        )
        peer = min(seconds["before"], seconds["after"])
        ratio, saved = peer / seconds["ours"], peer - seconds["ours"]
        times = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
        measured = f"{times}; {ratio:.1f} times, {saved:.2f} s or {saved / peer:.0%} saved"
        report(f"Augmenting 256 images in batches of {size}", measured, "5 times", ratio >= 5)


def streaming(data):
    x, y, _, _ = load(data / "mnist" / "mnist.npz")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x)
        mapped, calls = np.load(Path(folder, "x.npy"), mmap_mode="r"), {}
        for name in ("resident", "streamed"):
            graph = Graph(*ak.ImageClassifier()._build_graph())
            dataset = read(
                mapped, y, graph.topology.inputs, graph.heads, splitting=Splitting(), seed=0
            )
            trainer = Trainer(
                SearchProblem(
                    graph, dataset, Scorer(graph.heads, dataset.specs), KernelManager(), seed=0
                )
            )
            trainer.programs.memory_budget *= name == "resident"
            calls[name] = lambda t=trainer: t.run(
                TrainRequest({}, t.problem.dataset.folds, epochs=1)
            )
        seconds = medians(calls, rounds=3)
    extra = seconds["streamed"] / seconds["resident"] - 1
    measured = f"{seconds['streamed']:.2f} s against {seconds['resident']:.2f} s, {extra:+.0%}"
    report("A streamed MNIST epoch against a resident one", measured, "15%", extra <= 0.15)


def cap(data, limit=2_000_000_000):
    """It needs a process of its own: the cap lasts, and counts what earlier parts have left."""
    x, y, x_test, y_test = load(data / "mnist" / "mnist.npz")
    rows = 4 * limit // (56 * 56 * 4) + 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x.npy")
        large = np.lib.format.open_memmap(path, "w+", "float32", (rows, 56, 56))
        for start in range(0, rows, len(x)):
            large[start : start + len(x)] = x[: rows - start].repeat(2, 1).repeat(2, 2)
        del large
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        model = ak.ImageClassifier(time_limit=45, seed=0, verbose=0)
        model.fit(np.load(path, mmap_mode="r"), np.resize(y, rows))
        accuracy = model.score(x_test.repeat(2, 1).repeat(2, 2), y_test)
        size = path.stat().st_size
    work = f"{size / 1e9:.1f} GB of enlarged digits under a cap of {limit / 1e9:g} GB"
    report(work, f"{accuracy:.1%} in 45 s", "trains", accuracy > 0.9)


def photos(data):
    model = ak.ImageClassifier(time_limit=120, seed=0)
    seconds = timed(lambda: model.fit(data / "ants_bees" / "train"))
    found = round(24 * model.score(data / "ants_bees" / "val"))
    report("Ants and bees", f"{found} of 24 in {seconds:.0f} s", "22", found >= 22)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (episodes, augmentation, streaming, photos, cap)}
    if len(sys.argv) == 3:
        parts[sys.argv[2]](Path(sys.argv[1]))
    else:
        header("Data")
        for name in sys.argv[2:] or parts:
            subprocess.run([sys.executable, __file__, sys.argv[1], name], check=True)
