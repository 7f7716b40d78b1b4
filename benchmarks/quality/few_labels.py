"""Texts and photos with few labels: test accuracy by default settings, weights downloaded.

Usage: python -m benchmarks.quality.few_labels DATA [linear few chinese banking sst2 cifar noise]
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._common import (
    SLOWNESS,
    header,
    image_file,
    in_fresh_process,
    load,
    report,
    run_script,
)

# The title, the seconds, and the accuracy to reach.
GOALS = {
    "few": ("Banking77, 10 a class", 60, 0.85),
    "banking": ("Banking77, all rows", 300, 0.92),
    "sst2": ("SST-2", 300, 0.88),
    "cifar": ("CIFAR-10, 30 a class, on 1,000 test images", 120, 0.82),
}


def tables(folder: str, name: str) -> list[pd.DataFrame]:
    """The training and the test rows, as text and label."""
    if name == "sst2":
        files = (Path(folder, "sst2", f"stsa.binary.{part}") for part in ("train", "test"))
        lines = (file.read_text().splitlines() for file in files)
        return [pd.DataFrame([(line[2:], line[0]) for line in own]) for own in lines]
    if name == "chinese":
        rows = pd.read_csv(Path(folder, "waimai_zh", "waimai_10k.csv"))[["review", "label"]]
        rows = rows.sample(frac=1, random_state=0)
        return [rows[:500], rows[500:2500]]
    train, test = (pd.read_csv(Path(folder, "banking77", f"{n}.csv.gz")) for n in ("train", "test"))
    if name != "banking":
        train = train.groupby(train.columns[1]).sample(10, random_state=0)
    return [train, test]


def task(folder: str, name: str, **arguments: Any) -> tuple[Any, ...]:
    """The estimator, and `x` and `y` of the training rows and of the test rows."""
    import fastak as ak

    if name == "cifar":
        x, y, test_x, test_y = load(image_file(folder, "cifar10"))
        rows = pd.Series(y.ravel()).groupby(y.ravel()).sample(30, random_state=0).index
        return ak.ImageClassifier(**arguments), x[rows], y[rows], test_x[:1000], test_y[:1000]
    if name in ("photos", "noise"):
        parts, rng = [], np.random.default_rng(0)
        for part in ("train", "val"):
            paths = ak.list_images(Path(folder, "ants_bees", part))
            noise = pd.DataFrame(rng.normal(size=(len(paths), 2)), columns=["a", "b"])
            parts += [
                paths if name == "photos" else [paths, noise],
                [Path(p).parent.name for p in paths],
            ]
        if name == "photos":
            return ak.ImageClassifier(**arguments), *parts
        inputs = [ak.ImageInput(), ak.StructuredDataInput()]
        return ak.AutoModel(inputs, ak.ClassificationHead(), **arguments), *parts
    columns = (table.iloc[:, n] for table in tables(folder, name) for n in (0, 1))
    return ak.TextClassifier(**arguments), *columns


def measure(folder: str, name: str, **arguments: Any) -> dict[str, Any]:
    model, x, y, *test = task(folder, name, seed=0, verbose=0, **arguments)
    start = time.monotonic()
    model.fit(x, y)
    seconds, board = time.monotonic() - start, model.leaderboard()
    telling = "trial|^score|seconds|block_type|family|encoder|backbone|resolution|linear$|reason"
    shown = board.filter(regex=telling).to_string()
    return {"accuracy": model.score(*test), "seconds": seconds, "board": shown}


def main(folder: str, *names: str) -> None:
    def run(name: str, **arguments: Any) -> dict[str, Any]:
        found = in_fresh_process("quality.few_labels", folder=folder, name=name, **arguments)
        report("  Leaderboard", f"\n{found['board']}")
        return found

    header("Few labels")
    for name in names or ("linear", "few", "chinese", "banking", "sst2", "cifar", "noise"):
        if name == "linear":
            found, most = run("few", max_trials=1), 10 * SLOWNESS
            measured = f"{found['seconds']:.1f} s, for {found['accuracy']:.1%}"
            work = "  The linear trial on 770 texts of 77 classes"
            report(work, measured, f"{most:g} s", found["seconds"] <= most)
        elif name == "chinese":
            limit = 60 * SLOWNESS
            ours, plain = (
                run(name, time_limit=limit, pretrained=p)["accuracy"] for p in (None, False)
            )
            measured, peer = f"{ours:.1%}", f"{plain:.1%} with `pretrained=False`"
            work = f"Chinese reviews, 500 rows, {limit:g} s"
            report(work, measured, "2 points more", ours >= plain + 0.02, peer=peer)
        elif name == "noise":
            limit = 60 * SLOWNESS
            both, alone = (run(each, time_limit=limit) for each in ("noise", "photos"))
            measured, peer = f"{both['accuracy']:.1%}", f"{alone['accuracy']:.1%} without them"
            work = f"Ants and bees with two columns of noise, {limit:g} s"
            met = both["accuracy"] >= alone["accuracy"] - 0.05
            report(work, measured, "within 5 points", met, peer=peer)
            used = alone["seconds"] / limit
            report("  Of the time limit, the photos alone use", f"{used:.0%}", "90%", used >= 0.9)
        else:
            title, limit, goal = GOALS[name]
            found = run(name, time_limit=limit * SLOWNESS)
            measured = f"{found['accuracy']:.1%}"
            report(
                f"{title}, {limit * SLOWNESS:g} s",
                measured,
                f"{goal:.0%}",
                found["accuracy"] >= goal,
            )


if __name__ == "__main__":
    run_script(main, measure)
