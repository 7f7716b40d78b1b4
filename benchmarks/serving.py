"""Loading, one-row predictions, and the memory that a million rows take.

Usage: python benchmarks/serving.py DATA_FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _common import header, in_fresh_process, load, medians, memory_gb, report, serve

import fastak as ak


def fitted(name, data):
    """An estimator as a search of 20 s delivers it, blend and folds included, and rows for it."""
    if name == "MNIST":
        x, y, rows, _ = load(data / "mnist" / "mnist.npz")
        return ak.ImageClassifier(time_limit=20, seed=0, verbose=0).fit(x, y), rows
    file, target, kind = {
        "California": ("california_housing/housing.csv.gz", "median_house_value", "Regressor"),
        "Telco": ("telco_churn/Telco-Customer-Churn.csv", "Churn", "Classifier"),
    }[name]
    frame = pd.read_csv(data / file, na_values=" ")
    model = getattr(ak, f"StructuredData{kind}")(time_limit=20, seed=0, verbose=0)
    return model.fit(frame, target), frame


def measure(path, many=False):
    rows = pd.read_pickle(f"{path}.rows")
    start = time.perf_counter()
    model = ak.load(path).set_params(verbose=0)
    model.predict(rows[:1])
    found = {"first": time.perf_counter() - start}
    found["warm"] = medians({"": lambda: model.predict(rows[:1])}, rounds=200)[""]
    if many:
        chosen = np.arange(1_000_000) % len(rows)
        rows = rows.iloc[chosen] if isinstance(rows, pd.DataFrame) else rows[chosen]
        model.predict(rows[:2000])
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        before, start = memory_gb("VmRSS"), time.perf_counter()
        model.predict(rows)
        found |= {"seconds": time.perf_counter() - start, "growth": memory_gb() - before}
    return found


def main(data):
    header("Serving, each in a new process")
    for name, limit in {"MNIST": 0.005, "California": 0.015, "Telco": 0.015}.items():
        model, rows = fitted(name, data)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.fastak")
            model.save(path)
            pd.to_pickle(rows, f"{path}.rows")
            found = in_fresh_process("serving.py", path=path, many=name != "Telco")
        report(
            f"{name}, load and first prediction",
            f"{found['first']:.2f} s",
            "3 s",
            found["first"] < 3,
        )
        warm = found["warm"]
        report(f"{name}, a warm row", f"{warm * 1e3:.1f} ms", f"{limit * 1e3:g} ms", warm < limit)
        if "growth" in found:
            report(
                f"{name}, a million rows", f"{found['seconds']:.0f} s, {found['growth']:+.2f} GB"
            )


if __name__ == "__main__":
    if sys.argv[1].startswith("{"):
        serve(measure)
    else:
        main(Path(sys.argv[1]))
