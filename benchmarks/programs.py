"""How much of a search is compiling, and how many models it trains, beside another checkout.

Usage: python benchmarks/programs.py DATA_FOLDER [OTHER_CHECKOUT] [counts share folds cache]

Set KERAS_BACKEND to choose the backend. Every search runs in a process of its own.
"""

from __future__ import annotations

import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from _common import HERE, SLOWNESS, header, in_fresh_process, report, serve
from sklearn import datasets, metrics

ROWS = 1500
TABLES = {
    "Adult": ("adult/adult-train.csv.gz", None, 14),
    "California": ("california_housing/housing.csv.gz", 0, "median_house_value"),
    "Telco": ("telco_churn/Telco-Customer-Churn.csv", 0, "Churn"),
}


def measure(
    checkout: str, folder: str, data: str, epochs: int | None = None, **arguments: Any
) -> dict[str, Any]:
    sys.path.insert(0, checkout)
    import fastak as ak

    from _compiling import Compiling  # isort: skip (after fastak, which configures the backend)

    warnings.simplefilter("ignore")
    if data == "digits":
        digits = datasets.load_digits()
        kind, x, y = ak.ImageClassifier, digits.images, digits.target
    else:
        file, names, target = TABLES[data]
        x = pd.read_csv(Path(folder, file), header=names).sample(frac=1, random_state=0)
        y, x = x.pop(target).to_numpy(), x.rename(columns=str)
        kind = ak.StructuredDataRegressor if y.dtype == float else ak.StructuredDataClassifier
        arguments["models"] = ["mlp"]
    watch, start = Compiling(), time.monotonic()
    model = kind(verbose=0, **arguments).fit(x[:ROWS], y[:ROWS], epochs=epochs)
    seconds, board = time.monotonic() - start, model.leaderboard()
    trials = board[board["trial"].astype(str).str.isdigit()]
    found = {
        "compilations": sum(each > 0.2 for each in watch.compilations),
        "compiling": watch.seconds,
        "share": watch.seconds / seconds,
        "seconds": seconds,
        "trials": len(trials),
        "completed": int((trials["status"] == "completed").sum()),
        "board": board.to_csv(),
    }
    if y.dtype == float:
        return found | {"error": metrics.root_mean_squared_error(y[ROWS:], model.predict(x[ROWS:]))}
    return found | {"error": metrics.log_loss(y[ROWS:], model.predict_proba(x[ROWS:]))}


class Comparison:
    def __init__(self, folder: str, other: str | None) -> None:
        self.folder, self.checkouts = folder, [str(HERE.parent), *filter(None, [other])]

    def run(self, data: str, seed: int = 0, **arguments: Any) -> list[dict[str, Any]]:
        """The search in this checkout, and then in the other."""
        task = {"folder": self.folder, "data": data, "seed": seed, **arguments}
        return [in_fresh_process("programs.py", checkout=c, **task) for c in self.checkouts]

    def counts(self) -> None:
        for data, trials, most in (("Adult", 12, 4), ("digits", 8, 6)):
            counts = [each["compilations"] for each in self.run(data, max_trials=trials, epochs=4)]
            work = f"Compilations over 0.2 s, {trials} trials of 4 epochs on {data}"
            report(work, _beside(counts, "d"), str(most), counts[0] <= most)

    def share(self) -> None:
        for data in ("Adult", "digits"):
            found = self.run(data, time_limit=60 * SLOWNESS)
            shares = [each["share"] for each in found]
            work = f"Tracing and compiling in {60 * SLOWNESS:g} s on {data}"
            report(work, _beside(shares, ".0%"), "15%", shares[0] <= 0.15)
            for name, form in (("trials", "d"), ("seconds", ".0f"), ("error", ".4f")):
                report(f"  {name}", _beside([each[name] for each in found], form))

    def folds(self) -> None:
        """Every trial counts for five folds, even one that was stopped."""
        for seed, data in enumerate(TABLES):
            found = self.run(data, seed, time_limit=30 * SLOWNESS)
            models, errors = ([each[name] for each in found] for name in ("trials", "error"))
            whole = [5 * each["completed"] for each in found]
            measured = f"{_beside([5 * n for n in models], 'd')}; to the end, {_beside(whole, 'd')}"
            met = models[0] >= 5 * models[1] if found[1:] else None
            report(f"Fold models in {30 * SLOWNESS:g} s on {data}", measured, "5x", met)
            met = errors[0] <= errors[1] if found[1:] else None
            report(f"Test error of that search on {data}", _beside(errors, ".5g"), "no worse", met)

    def cache(self) -> None:
        task = {"checkout": self.checkouts[0], "folder": self.folder, "data": "Adult"}
        with tempfile.TemporaryDirectory() as cache:
            found, sizes = [], []
            for _ in range(2):
                settings = {"env": {"FASTAK_CACHE": cache}, "max_trials": 6, "epochs": 4, "seed": 0}
                found.append(in_fresh_process("programs.py", **task, **settings))
                sizes.append(sum(path.is_file() for path in Path(cache).rglob("*")))
        first, second = (each["compiling"] for each in found)
        measured = f"{sizes[1] - sizes[0]} new programs; tracing and loading take {second:.1f} s"
        met = sizes[1] == sizes[0] > 0
        report("The same search again, with the cache", f"{measured}, not {first:.1f}", "0", met)


def _beside(values: list[Any], form: str) -> str:
    return " against ".join(f"{value:{form}}" for value in values)


def main(folder: str, *words: str) -> None:
    parts = [word for word in words if word in vars(Comparison)]
    comparison = Comparison(folder, next((word for word in words if word not in parts), None))
    header(f"Programs and stacks, on {ROWS:,} rows")
    for part in parts or ("counts", "share", "folds", "cache"):
        getattr(comparison, part)()


if __name__ == "__main__":
    serve(measure) if sys.argv[1].startswith("{") else main(*sys.argv[1:])
