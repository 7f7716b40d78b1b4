"""Tables and text: the test score after a minute, beside scikit-learn on the same rows.

Usage: python -m benchmarks.peers.scikit_learn DATA [NAME...]

Where a data set has no test rows of its own, every fifth row is held out, starting with the first.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._common import (
    RESULTS,
    header,
    in_fresh_process,
    memory_gb,
    report,
    run_script,
)

# The file, the target, the score, and its goal. Without one, the goal is the peer's score.
SETS = {
    "adult": ("adult/adult-train.csv.gz", "14", "accuracy", 0.875),
    "california": ("california_housing/housing.csv.gz", "median_house_value", "RMSE", 42_500),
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


def large(rows, seconds):
    """A search on 50 columns of float64, whose label has an interaction, a wave and some noise."""
    import fastak as ak

    before, rng = memory_gb(), np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 50)), copy=False).add_prefix("n")
    y = x["n0"] + x["n1"] * x["n2"] + np.sin(3 * x["n3"]) + rng.normal(size=rows) / 2 > 0
    start = time.monotonic()
    model = ak.StructuredDataClassifier(time_limit=seconds, seed=0, verbose=0).fit(x, y)
    found = {"seconds": time.monotonic() - start, "memory": memory_gb() - before}
    first = min(t.ended for t in model._fitted.rows if t.is_complete and not t.is_baseline)
    board = model.leaderboard(short=True).to_string()
    return found | {"first": first, "data": x.memory_usage().sum() / 1e9, "leaderboard": board}


def report_scale(seconds):
    run = in_fresh_process("peers.scikit_learn", rows=1_000_000, seconds=seconds)
    report("  Trials", f"\n{run['leaderboard']}")
    measured = f"after {run['first']:.1f} s; the search takes {run['seconds']:.1f} s"
    report("A million rows of 50 columns, a first model", measured, "15 s", run["first"] <= 15)
    ratio = run["memory"] / run["data"]
    measured = f"{run['memory']:.2f} GB with the data, which is {ratio:.1f} times the data"
    report("Its peak memory beyond the imports", measured, "4 times", ratio <= 4)


def main(*words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=[*SETS, "scale"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = vars(parser.parse_args(words))
    header(f"Test scores after {arguments['seconds']:g} s, with seed {arguments['seed']}")
    for name in arguments.pop("names"):
        if name == "scale":
            report_scale(arguments["seconds"])
            continue
        run, (*_, score, goal) = (
            in_fresh_process("peers.scikit_learn", name=name, **arguments),
            SETS[name],
        )
        (RESULTS / f"{name}.csv").write_text(run["leaderboard"])
        goal = goal or run["peer"]
        met = run["ours"] >= goal if score == "accuracy" else run["ours"] <= goal
        measured = f"{run['ours']:.5g}"
        report(f"{name}, {score}", measured, f"{goal:.5g}", met, peer=f"{run['peer']:.5g}")


if __name__ == "__main__":
    run_script(main, lambda **task: (large if "rows" in task else quality)(**task))
