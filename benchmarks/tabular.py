"""Tables and text: the test score after a minute, beside scikit-learn on the same rows.

Usage: python benchmarks/tabular.py DATA_FOLDER [NAME...]

Where a data set has no test rows of its own, every fifth row is held out, starting with the first.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _common import HERE, header, in_fresh_process, memory_gb, report, serve

# The file, the target, the score, and its goal. Without one, the goal is the peer's score.
SETS = {
    "adult": ("adult/adult-train.csv.gz", "14", "accuracy", 0.872),
    "california": ("california_housing/housing.csv.gz", "median_house_value", "RMSE", 45_000),
    "titanic": ("titanic/train.csv", "survived", "log loss", None),
    "telco": ("telco_churn/Telco-Customer-Churn.csv", "Churn", "log loss", None),
    "bank": ("bank_marketing/bank-additional.csv", "y", "log loss", None),
    "penguins": ("penguins/penguins.csv", "species", "log loss", None),
    "sst2": ("sst2/stsa.binary.train", "0", "accuracy", 0.82),
    "sms": ("sms_spam/sms.tsv", "0", "accuracy", 0.987),
    "waimai": ("waimai_zh/waimai_10k.csv", "label", "accuracy", 0.90),
}
TESTS = {"adult": "adult-test.csv.gz", "titanic": "eval.csv", "sst2": "stsa.binary.test"}
UNNAMED = {"adult": 15, "sst2": 2, "sms": 2}


def split(folder, name):
    """`x` and `y` for training and then for testing, as fastak's reader types them."""
    from fastak.data.tables import ColumnConverter, read_table

    path, cells = Path(folder, SETS[name][0]), ColumnConverter()
    names = [str(i) for i in range(UNNAMED[name])] if name in UNNAMED else None
    paths = [path, path.with_name(TESTS[name])] if name in TESTS else [path]
    frames = [read_table(file, "x", column_names=names) for file in paths]
    frame = pd.concat(frames, ignore_index=True)
    rows = np.arange(len(frame))
    test = rows >= len(frames[0]) if name in TESTS else rows % 5 == 0
    y = frame.pop(SETS[name][1])
    y = y.astype(float) if SETS[name][2] == "RMSE" else y.astype(str).str.strip().str.rstrip(".")
    x = pd.DataFrame(index=frame.index)
    for column in cells.infer(frame, "x"):
        if column.type == "numerical":
            x[column.name] = cells.numbers(frame[column.name], column, "x")
        elif column.type != "ignore":
            codes, values = cells.strings(frame[column.name], column, "x")
            x[column.name] = pd.Categorical.from_codes(codes, values)
    x = x.iloc[:, 0].astype(object).fillna("") if x.shape[1] == 1 else x
    return x[~test], y[~test], x[test], y[test]


def peer_for(x, regression):
    from sklearn import ensemble
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    if x.ndim == 2:
        kind = "Regressor" if regression else "Classifier"
        return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), sublinear_tf=True, min_df=2)
    return make_pipeline(make_union(words, characters), LogisticRegression(C=10, max_iter=300))


def quality(folder, name, seconds, seed):
    from sklearn import metrics

    import fastak as ak

    x, y, x_test, y_test = split(folder, name)
    score = SETS[name][2]

    def measure(model):
        if score == "log loss":
            return metrics.log_loss(y_test, model.predict_proba(x_test), labels=model.classes_)
        measured = (
            metrics.accuracy_score if score == "accuracy" else metrics.root_mean_squared_error
        )
        return measured(y_test, model.predict(x_test).reshape(-1))

    task = ("Text" if x.ndim == 1 else "StructuredData") + (
        "Regressor" if score == "RMSE" else "Classifier"
    )
    start = time.monotonic()
    model = getattr(ak, task)(time_limit=seconds, seed=seed, verbose=0).fit(x, y)
    found = {"seconds": time.monotonic() - start, "ours": measure(model)}
    peer = measure(peer_for(x, score == "RMSE").fit(x, y))
    return found | {"peer": peer, "leaderboard": model.leaderboard().to_csv()}


def start_up(rows):
    """From the `fit` call to the first trial's start, on 80 numeric and 32 string columns."""
    import fastak as ak
    from fastak.tuners import _search

    def stop(*arguments):
        raise TimeoutError

    before, rng = memory_gb(), np.random.default_rng(0)
    words = np.array([f"kind {i}" for i in range(200)], object)
    columns = {f"n{i}": rng.normal(size=rows) for i in range(80)}
    columns |= {f"c{i}": words[rng.integers(0, 3 + 6 * i, rows)] for i in range(32)}
    x, _search.request_for, start = pd.DataFrame(columns, copy=False), stop, time.monotonic()
    try:
        ak.StructuredDataClassifier(verbose=0).fit(x, x["n0"] * x["n1"] > 0)
    except TimeoutError:
        return {"seconds": time.monotonic() - start, "memory": memory_gb() - before}


def report_scale():
    small, large = (in_fresh_process("tabular.py", rows=rows) for rows in (100_000, 1_000_000))
    seconds = small["seconds"]
    report("100,000 rows by 112, to the first trial", f"{seconds:.1f} s", "10 s", seconds <= 10)
    for what, unit in (("seconds", "s"), ("memory", "GB")):
        ratio = large[what] / small[what]
        measured = f"{large[what]:.2f} {unit}, {ratio:.1f} times as much"
        report(f"Ten times the rows, {what}", measured, "12", ratio <= 12)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=[*SETS, "scale"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = vars(parser.parse_args())
    header(f"Test scores after {arguments['seconds']:g} s, with seed {arguments['seed']}")
    (HERE / "results").mkdir(exist_ok=True)
    for name in arguments.pop("names"):
        if name == "scale":
            report_scale()
            continue
        run, (*_, score, goal) = in_fresh_process("tabular.py", name=name, **arguments), SETS[name]
        (HERE / "results" / f"{name}.csv").write_text(run["leaderboard"])
        goal = goal or run["peer"]
        met = run["ours"] >= goal if score == "accuracy" else run["ours"] <= goal
        measured = f"{run['ours']:.5g} in {run['seconds']:.1f} s (peer {run['peer']:.5g})"
        report(f"{name}, {score}", measured, f"{goal:.5g}", met)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("{"):
        serve(start_up if "rows" in json.loads(sys.argv[1]) else quality)
    else:
        main()
