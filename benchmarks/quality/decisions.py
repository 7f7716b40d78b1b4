"""How well a threshold and a regressor's bands hold on the test rows.

Usage: python -m benchmarks.quality.decisions DATA [threshold bands]
"""

from __future__ import annotations

import numpy as np
from sklearn import metrics

import fastak as ak
from benchmarks import _tables
from benchmarks._common import (
    SLOWNESS,
    header,
    report,
    run_script,
)

SEARCH = {"time_limit": 20 * SLOWNESS, "seed": 0, "verbose": 0}


def threshold(folder: str) -> None:
    x, y = _tables.load(folder, "bank")
    test = _tables.held_out(y, "binary")
    model = ak.StructuredDataClassifier(objective="f1", threshold="auto", **SEARCH)
    model.fit(x[~test], y[~test])
    ours = metrics.f1_score(y[test], model.predict(x[test]).ravel(), pos_label="yes")
    scores = model.predict_proba(x[test])[:, 1]
    precision, recall, _ = metrics.precision_recall_curve(y[test], scores, pos_label="yes")
    best = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    half = metrics.f1_score(y[test] == "yes", scores > 0.5)
    peer = f"{best:.3f} at the test rows' best, {half:.3f} at 0.5"
    work = 'Bank marketing, F1 with `threshold="auto"`'
    report(work, f"{ours:.3f}", "within 0.03", best - ours <= 0.03, peer=peer)


def bands(folder: str) -> None:
    for name in ("california", "ames", "doctor_visits"):
        x, y = _tables.load(folder, name)
        test = _tables.held_out(y, "values")
        model = ak.StructuredDataRegressor(quantiles=[0.1, 0.9], **SEARCH).fit(x[~test], y[~test])
        low, high = model.predict_quantiles(x[test])[:, 0].T
        inside = y[test].between(low, high).mean()
        work = f"In the 80% band, {name}"
        report(work, f"{inside:.1%}", "76 to 84%", 0.76 <= inside <= 0.84)


def main(folder: str, *names: str) -> None:
    parts = {"threshold": threshold, "bands": bands}
    header("After the fit")
    for name in names or parts:
        parts[name](folder)


if __name__ == "__main__":
    run_script(main)
