"""One small fitted estimator for each task, with rows for it. The fixtures were made from these."""

import functools

import numpy as np
import pandas as pd

import fastak as ak
from tests.helpers import clusters, reviews, stripes

SEARCH = {"max_trials": 1, "seed": 0, "verbose": 0}
HOLDOUT = {"validation_split": 0.25}


def shop(rows=120, seed=0):
    """Every kind of column, each with gaps, and a target that depends on them all."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "price/kg": rng.choice([1.5, 2.5, 9.0, np.nan, -200], rows),
            "stamp": 1.7e9 + rng.integers(0, 50, rows) / 4,
            "城市": rng.choice(["北京", "Zürich", "n/a"], rows),
            "zip": rng.choice(["00501", "10001", "02134"], rows),
            "member": rng.choice([True, False], rows),
            "sold": pd.Timestamp("2023-12-13 08:30")
            + pd.to_timedelta(rng.integers(0, 2400, rows), "h"),
            "review": reviews(rows, seed)[0],
        }
    )
    worth = (
        frame["price/kg"].clip(0).fillna(5) + (frame["stamp"] - 1.7e9) / 4 + frame["sold"].dt.month
    )
    worth += 3 * (frame["城市"] == "北京") + 2 * (frame["zip"] == "00501") + 4 * frame["member"]
    frame.loc[::17, "sold"] = pd.NaT
    return frame, 1e3 * (worth + 3 * (np.arange(rows) % 2)).to_numpy()


def untidy_shop():
    """Rows of `shop` with cells as people write them."""
    frame = shop(6, 2)[0]
    frame["城市"] = [" 北京\t", "Zürich", "N/A", "", "Paris", "-200"]
    frame["zip"] = ["501", "00501", "10001.0", "2134", "?", "7"]
    frame["member"] = ["true", "FALSE", "1", "0", "True", "null"]
    frame["sold"] = [
        "2024-02-29",
        "2024-01-01T23:59:58",
        "2024-03-01 00:30",
        "",
        "NaT",
        "2000-02-29",
    ]
    frame["price/kg"] = [-200, np.nan, 1.5, 9, 1e300, -200]
    frame["review"] = ["great 👍", "  awful\xa0bad ", "", "好吃" * 99, "a\0b", "ужасно"]
    return frame


def sales(rows=120):
    steps = np.tile(np.arange(rows), 2)
    offer = np.random.default_rng(0).choice(["no", "yes"], 2 * rows)
    units = (50 + 9 * np.sin(steps * 2 * np.pi / 7) + 20 * (offer == "yes")) * np.repeat(
        [1, 30], rows
    )
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "D")
    frame = pd.DataFrame({"shop": np.repeat(["a", "b"], rows), "day": days, "offer": offer})
    return frame.assign(units=np.where(steps < rows - 3, units, np.nan))


def _table(kind, y, fit=HOLDOUT, **arguments):
    types = {"review": "text", "stamp": "numerical"}
    model = kind(column_types=types, missing_values=[-200], **SEARCH | arguments)
    return model.fit(shop()[0], y, epochs=8, **fit)


def _forecaster(family):
    model = ak.TimeseriesForecaster(
        lookback=14,
        predict_until=3,
        time_column="day",
        series_column="shop",
        quantiles=[0.1, 0.9],
        models=[family],
        **SEARCH,
    )
    return model.fit(sales(), "units", epochs=10)


def _graph():
    inputs = [ak.ImageInput("Front view", image_size=8), ak.TextInput(), ak.Input()]
    branches = [ak.ImageBlock(augment=True)(inputs[0]), ak.RNNBlock()(inputs[1]), inputs[2]]
    trunk = ak.Merge()(branches)
    heads = [ak.RegressionHead(name="z")(trunk), ak.ClassificationHead(name="a")(trunk)]
    y = [np.arange(96.0) % 3, np.arange(96) % 2]
    return ak.AutoModel(inputs, heads, **SEARCH).fit(_several(96), y, epochs=4, **HOLDOUT)


def _several(rows, shape=(8, 12, 3)):
    return [stripes(rows, shape)[0], reviews(rows)[0], clusters(rows)[0]]


_SMALL = {"max_model_size": 3000, **SEARCH}
_NUMBERS, _CLASSES = clusters(200, noise=0.8)
_GAPPED = np.where(np.arange(40).reshape(10, 4) % 7, _NUMBERS[:10], np.nan)
# For each: how to fit it, and rows to predict.
MODELS = {
    "image_classifier": (
        lambda: ak.ImageClassifier(augment=True, **_SMALL).fit(*stripes(), epochs=8, **HOLDOUT),
        stripes(5, seed=1)[0],
    ),
    "image_regressor": (
        lambda: ak.ImageRegressor(image_size=8, **_SMALL).fit(
            *stripes(96, (8, 8, 3)), epochs=8, **HOLDOUT
        ),
        stripes(5, (12, 18, 3))[0],
    ),
    "table_classifier": (
        lambda: _table(ak.StructuredDataClassifier, np.where(shop()[1] > 17e3, "да", "нет")),
        shop(20, 1)[0],
    ),
    "table_regressor": (
        lambda: _table(ak.StructuredDataRegressor, shop()[1], {}, models=["linear"]),
        shop(20, 1)[0],
    ),
    "numeric_blend": (
        lambda: ak.StructuredDataClassifier(**SEARCH | {"max_trials": 3}).fit(
            _NUMBERS, _CLASSES, epochs=5, **HOLDOUT
        ),
        _GAPPED,
    ),
    "text_classifier": (
        lambda: ak.TextClassifier(**SEARCH).fit(*reviews(), **HOLDOUT),
        [*reviews(4, 1)[0], ""],
    ),
    "text_regressor": (
        lambda: ak.TextRegressor(models=["cnn"], **SEARCH).fit(
            reviews()[0], np.arange(160) % 2, epochs=8, **HOLDOUT
        ),
        reviews(4, 1)[0],
    ),
    "forecaster": (lambda: _forecaster("linear"), sales()),
    "recurrent_forecaster": (lambda: _forecaster("rnn"), sales()),
    "graph": (_graph, _several(4, (20, 9, 3))),
}


@functools.cache
def fitted(name):
    return MODELS[name][0]()


def answers(model, x):
    """What the exported model has to give, one array a head."""
    if isinstance(model, ak.TimeseriesForecaster):
        return [model.predict(x).filter(like="units").to_numpy().reshape(2, 3, 1, 3)]
    if type(model) is ak.AutoModel:
        return [model.predict(x)[0], model.predict_proba(x)]
    return [model.predict_proba(x) if hasattr(model, "predict_proba") else model.predict(x)]


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-4 * max(np.abs(other).max(), 1))
