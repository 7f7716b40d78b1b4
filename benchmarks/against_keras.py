"""The same network and batch size in fastak and in stock Keras `fit`, on TensorFlow and JAX.

Usage: python benchmarks/against_keras.py DATA_FOLDER
"""

import sys
from statistics import median

import numpy as np
import pandas as pd
from _common import SEEDS, header, image_file, in_fresh_process, load, report, serve, spread

WORK = {"images": "Images", "table": "A small table model", "sequences": "Sequences"}


def rows(folder, kind):
    if kind == "table":
        frame = pd.read_csv(f"{folder}/california_housing/housing.csv.gz").dropna()
        y = pd.factorize(frame.pop("ocean_proximity"))[0]
        order = np.random.default_rng(0).permutation(len(y))
        return frame.to_numpy("float32")[order], y[order]
    x, y, *_ = load(image_file(folder))
    return (x[:8000, ..., None] if kind == "images" else x[:8000].astype("float32")), y[:8000]


def measure(folder):
    """For each kind of data and each seed, the seconds of a steady epoch on both sides."""
    from _stock import ours, theirs

    found = {}
    for kind in WORK:
        x, y = rows(folder, kind)
        found[kind] = [[side(kind, x, y, seed) for side in (ours, theirs)] for seed in SEEDS]
    return found


def main(folder):
    header("A steady epoch, against stock Keras")
    for backend, name in (("tensorflow", "TensorFlow"), ("jax", "JAX")):
        found = in_fresh_process("against_keras.py", env={"KERAS_BACKEND": backend}, folder=folder)
        for kind, pairs in found.items():
            ours, theirs = map(median, zip(*pairs, strict=True))
            ratios, least = [b / a for a, b in pairs], 3 if kind == "table" else 1
            measured = f"{spread(ratios, '.2f')} times faster: {ours:.3f} s against {theirs:.3f} s"
            target = "3 times" if least > 1 else "faster"
            report(f"{WORK[kind]}, {name}", measured, target, median(ratios) > least)


if __name__ == "__main__":
    serve(measure) if sys.argv[1].startswith("{") else main(*sys.argv[1:])
