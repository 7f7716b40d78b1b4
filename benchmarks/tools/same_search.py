"""Checks that a change leaves seeded searches as they were, beside another checkout of fastak.

Usage: python -m benchmarks.tools.same_search OTHER_CHECKOUT

Each task gets `max_trials=6` on generated data. The leaderboards have to agree in all but seconds,
and scores and predictions to rounding.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks._common import (
    ROOT,
    header,
    in_fresh_process,
    report,
    run_script,
)

ROUNDING = 1e-3  # of float32, after some hundred steps have carried it along


def searches():
    import fastak as ak

    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    images = rng.integers(0, 200, (600, 12, 12), dtype="uint8")
    images[np.arange(600), labels * 4] += 40
    table = pd.DataFrame({"a": rng.normal(labels), "b": rng.choice([*"xyz"], 600)})
    values = table["a"] ** 2 + (table["b"] == "x") + rng.normal(0, 0.3, 600)
    texts = [" ".join(f"w{k}" for k in rng.integers(n * 5, n * 5 + 30, 6)) for n in labels]
    load = np.sin(np.arange(600) * np.pi / 6) + rng.normal(0, 0.2, 600)
    holdout = {"validation_split": 0.25, "epochs": 4}
    yield ak.ImageClassifier, {}, {"x": images, "y": labels, **holdout}
    yield ak.ImageRegressor, {}, {"x": images, "y": labels, **holdout}
    yield ak.StructuredDataClassifier, {}, {"x": table, "y": labels}
    yield ak.StructuredDataRegressor, {"refit": True}, {"x": table, "y": values, **holdout}
    yield ak.TextClassifier, {}, {"x": texts, "y": labels, **holdout}
    yield ak.TextRegressor, {"tuner": "hyperband"}, {"x": texts, "y": labels, **holdout}
    yield ak.TimeseriesForecaster, {"predict_until": 6}, {"y": load, "epochs": 4}


def run(checkout):
    sys.path.insert(0, checkout)
    warnings.simplefilter("ignore")
    found = {}
    for kind, arguments, data in searches():
        model = kind(max_trials=6, seed=0, verbose=0, **arguments).fit(**data)
        board = model.leaderboard().drop(columns="seconds").sort_values("trial")
        predict = getattr(model, "predict_proba", model.predict)
        found[kind.__name__] = {
            "trials": board.drop(columns="score").to_json(orient="records"),
            "scores": board["score"].tolist(),
            "predictions": np.asarray(predict(data.get("x")), float).ravel().tolist(),
        }
    return found


def main(other):
    header("Seeded searches, beside another checkout")
    theirs, ours = (
        in_fresh_process("tools.same_search", checkout=checkout) for checkout in (other, ROOT)
    )
    for task, found in ours.items():
        same = found["trials"] == theirs[task]["trials"]
        gaps = [
            np.abs(np.subtract(found[part], theirs[task][part])).max() if same else np.inf
            for part in ("scores", "predictions")
        ]
        measured = f"scores within {gaps[0]:.1e}, predictions within {gaps[1]:.1e}"
        report(task, measured if same else "other trials", "the same", max(gaps) <= ROUNDING)


if __name__ == "__main__":
    run_script(main, run)
