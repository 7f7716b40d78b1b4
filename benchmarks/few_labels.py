"""Texts with few labels and with many: test accuracy by default settings, weights downloaded.

Usage: python benchmarks/few_labels.py DATA_FOLDER [linear few chinese banking sst2]
"""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
from _common import SLOWNESS, header, in_fresh_process, report, serve

# The title, the seconds, and the accuracy to reach.
GOALS = {
    "few": ("Banking77, 10 a class", 60, 0.85),
    "banking": ("Banking77, all rows", 300, 0.92),
    "sst2": ("SST-2", 300, 0.88),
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


def measure(folder: str, name: str, **arguments: Any) -> dict[str, Any]:
    import fastak as ak

    (train, test), start = tables(folder, name), time.monotonic()
    model = ak.TextClassifier(seed=0, verbose=0, **arguments)
    model.fit(train.iloc[:, 0], train.iloc[:, 1])
    seconds, board = time.monotonic() - start, model.leaderboard()
    accuracy = model.score(test.iloc[:, 0], test.iloc[:, 1])
    shown = board.filter(regex="trial|^score|seconds|block_type|encoder|reason").to_string()
    return {"accuracy": accuracy, "seconds": seconds, "board": shown}


def main(folder: str, *names: str) -> None:
    def run(name: str, **arguments: Any) -> dict[str, Any]:
        found = in_fresh_process("few_labels.py", folder=folder, name=name, **arguments)
        report("  Leaderboard", f"\n{found['board']}")
        return found

    header("Few labels")
    for name in names or ("linear", "few", "chinese", "banking", "sst2"):
        if name == "linear":
            found, most = run("few", max_trials=1), 10 * SLOWNESS
            measured = f"{found['seconds']:.1f} s, for {found['accuracy']:.1%}"
            work = "The linear trial on 770 texts of 77 classes"
            report(work, measured, f"{most:g} s", found["seconds"] <= most)
        elif name == "chinese":
            limit = 60 * SLOWNESS
            ours, plain = (
                run(name, time_limit=limit, pretrained=p)["accuracy"] for p in (None, False)
            )
            measured = f"{ours:.1%} against {plain:.1%} with `pretrained=False`"
            work = f"Chinese reviews, 500 rows, {limit:g} s"
            report(work, measured, "2 points more", ours >= plain + 0.02)
        else:
            title, limit, goal = GOALS[name]
            found = run(name, time_limit=limit * SLOWNESS)
            measured = f"{found['accuracy']:.1%} in {found['seconds']:.0f} s"
            report(
                f"{title}, {limit * SLOWNESS:g} s",
                measured,
                f"{goal:.0%}",
                found["accuracy"] >= goal,
            )


if __name__ == "__main__":
    serve(measure) if sys.argv[1].startswith("{") else main(*sys.argv[1:])
