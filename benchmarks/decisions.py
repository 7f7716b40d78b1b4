"""What follows a fit: a threshold, a regressor's bands, an export, and the command line's help.

Usage: python benchmarks/decisions.py DATA_FOLDER [threshold bands export help]
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import _suite
import numpy as np
from _common import HERE, SLOWNESS, header, in_fresh_process, medians, memory_gb, report, serve
from sklearn import metrics

import fastak as ak

SEARCH = {"time_limit": 20 * SLOWNESS, "seed": 0, "verbose": 0}


def threshold(folder: str) -> None:
    x, y = _suite.load(folder, "bank")
    test = _suite.held_out(y, "binary")
    model = ak.StructuredDataClassifier(objective="f1", threshold="auto", **SEARCH)
    model.fit(x[~test], y[~test])
    ours = metrics.f1_score(y[test], model.predict(x[test]).ravel(), pos_label="yes")
    scores = model.predict_proba(x[test])[:, 1]
    precision, recall, _ = metrics.precision_recall_curve(y[test], scores, pos_label="yes")
    best = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    half = metrics.f1_score(y[test] == "yes", scores > 0.5)
    measured = f"{ours:.3f}, against {best:.3f} at the test rows' best and {half:.3f} at 0.5"
    report(
        'Bank marketing, F1 with `threshold="auto"`', measured, "within 0.03", best - ours <= 0.03
    )


def bands(folder: str) -> None:
    for name in ("california", "ames", "doctor_visits"):
        x, y = _suite.load(folder, name)
        test = _suite.held_out(y, "values")
        model = ak.StructuredDataRegressor(quantiles=[0.1, 0.9], **SEARCH).fit(x[~test], y[~test])
        low, high = model.predict_quantiles(x[test])[:, 0].T
        inside = y[test].between(low, high).mean()
        work = f"Test targets in the 10% to 90% band, {name}"
        report(work, f"{inside:.1%}", "76 to 84%", 0.76 <= inside <= 0.84)


def export(folder: str) -> None:
    y = np.arange(40) % 2
    x = np.random.default_rng(0).integers(0, 128, (40, 224, 224, 3), "uint8")
    x[y == 1, :112] += 128
    model = ak.ImageClassifier(pretrained="timm/resnet18.a1_in1k", max_trials=1, verbose=0)
    with tempfile.TemporaryDirectory() as scratch:
        model.fit(x, y).save(file := Path(scratch, "model.fastak"))
        found = in_fresh_process("decisions.py", file=file)
    measured = f"{found['peak']:.2f} GB, for a file of {found['size']:.0f} MB"
    is_met = found["peak"] <= 2.5 and found["size"] > 40  # a smaller file lacks the network
    report("Peak memory of ResNet-18's ONNX export", measured, "2.5 GB", is_met)


def exported(file: str) -> dict[str, float]:
    ak.load(file).export(path := Path(file).with_suffix(".onnx"))
    return {"peak": memory_gb(), "size": path.stat().st_size / 1e6}


def usage(folder: str) -> None:
    def run() -> None:
        command = [sys.executable, "-m", "fastak", "--help"]
        subprocess.run(command, check=True, capture_output=True, cwd=HERE.parent)

    seconds = medians({"help": run})["help"]
    report("`fastak --help`", f"{seconds:.2f} s", "0.3 s", seconds <= 0.3)


def main(folder: str, *names: str) -> None:
    parts = {"threshold": threshold, "bands": bands, "export": export, "help": usage}
    header("After the fit")
    for name in names or parts:
        parts[name](folder)


if __name__ == "__main__":
    serve(exported) if sys.argv[1].startswith("{") else main(*sys.argv[1:])
