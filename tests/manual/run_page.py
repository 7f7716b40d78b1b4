"""Runs a page's Python samples in order, in the working folder, with one or two trials a search.

What a sample takes for granted, such as `x_train` or `photos/`, is made up here.
"""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fastak as ak
from fastak.auto_model import _estimator
from tests.helpers import clusters, photo_folder, reviews, stripes

import keras  # isort: skip
import tensorflow as tf


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def givens(page):
    rng, (x, y), (texts, labels) = np.random.default_rng(0), stripes(160, (12, 12), 5), reviews()
    wave = 10 + np.sin(np.arange(160) * np.pi / 6) + rng.normal(0, 0.1, 160)
    table = pd.DataFrame({"age": rng.normal(40, 9, 160), "city": ["Zürich", "Bern"] * 80})
    sales = pd.DataFrame(
        {
            "store": np.repeat(["a", "b"], 80),
            "kind": np.repeat(["mall", "street"], 80),
            "date": np.tile(pd.date_range("2024-01-01", periods=80), 2),
            "promotion": rng.integers(0, 2, 160),
            "units": wave,
        }
    )
    table.assign(churn=labels).to_csv("customers.csv", index=False)
    table.assign(survived=labels).to_csv("train.csv", index=False)
    table.to_csv("test.csv", index=False)
    np.save("scans.npy", x)
    parts = ("photos/train", "photos/test", "photos/new") if page.stem == "images" else ("photos",)
    for part in parts:
        photo_folder(Path(part))
    for name in ("birds/1", "birds/2", "birds/3", "birds/4", "birds/5"):
        shutil.copytree(photo_folder(Path("scratch", name), each=20) / "red", name)
    shutil.copy("birds/1/01.JPG", "a.jpg")
    shutil.copy("birds/1/00.png", "b.png")
    found = {"ak": ak, "keras": keras, "np": np, "tf": tf, "x": x, "y": y}
    found |= {"x_train": x, "y_train": y, "x_test": x, "y_test": y}
    found |= {"reviews": texts, "labels": labels, "vectors": clusters(160, 2)[0]}
    found |= {"load": wave, "passengers": wave, "sales": sales}
    found |= {"readings": wave[:, None], "alarms": wave > 10}
    if page.stem == "serving":
        found["model"] = ak.StructuredDataClassifier().fit(table, labels, validation_split=0.2)
    return found


if __name__ == "__main__":
    budget, page = _estimator.Budget, Path(sys.argv[1])
    _estimator.Budget = lambda seconds, trials: budget(seconds, min(trials or 1, 2))
    names = givens(page) | {"__name__": "__main__"}
    for number, sample in enumerate(samples(page), 1):
        exec(compile(sample, f"{page.name}, sample {number}", "exec"), names)
    print(f"Ran {number} sample(s)")
