"""Estimators that hold the layers and the stored fields which those of `models.py` lack."""

import contextlib
import tempfile
import warnings
from unittest import mock

import keras
import numpy as np
import pandas as pd
from PIL import Image

import fastak as ak
from tests.checkpoints import checkpoint, chronos, dinov2
from tests.helpers import clusters, gradients, reviews, stripes
from tests.serving.models import HOLDOUT, SEARCH, shop


class Distorting(ak.Block):
    def build(self, hp, inputs):
        colour = keras.saving.get_registered_object("fastak>ToColour")  # as before a backbone
        x = inputs[0]
        for layer in (
            ak.layers.RandomCrop(7, 7),
            ak.layers.RandomFlip("horizontal"),
            ak.layers.RandomContrast(0.1),
            ak.layers.RandomRotation(0.01),
            ak.layers.RandomTranslation(0.01, 0.01),
            ak.layers.RandomZoom(0.01),
            colour(1 / 255, 0.0, 2.0, -1.0),
        ):
            x = layer(x)
        return keras.layers.Flatten()(x)


def _fit(node, blocks, x, y, **arguments):
    output = node
    for block in (*blocks, ak.ClassificationHead()):
        output = block(output)
    model = ak.AutoModel(node, output, **SEARCH | {"learning_rate": 0.02} | arguments)
    return model.fit(x, y, epochs=8, **HOLDOUT)


def _table_network():
    block = ak.StructuredDataBlock(block_type="mlp")
    block.members, block.num_units, block.bins = 4, 16, 8  # as the search chooses for a larger one
    x, y = shop()
    return _fit(ak.StructuredDataInput(), [block], x.drop(columns="review"), y > 17e3)


def _airbench():
    block = ak.ImageBlock(augment=ak.ImageAugmentation(0.0, False, True))
    block.airbench_filters = 2  # the search chooses 16 or more
    return _fit(ak.ImageInput(), [block], *stripes(shape=(16, 16)))


def _baseline():
    with warnings.catch_warnings(action="ignore"):  # that no trial beat it
        x, y = np.ones((120, 4), "float32"), np.arange(120) % 4 == 0
        return _fit(ak.Input(), [ak.DenseBlock(1, 4, False)], x, y, learning_rate=1e-9)


def _naive():
    model = ak.TimeseriesForecaster(lookback=14, predict_until=3, quantiles=[0.1, 0.9], **SEARCH)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(y=WEEKS)


def _far_regressor():
    x, y = shop()
    targets = pd.DataFrame({"at": FAR + y / 100, "until": FAR + y / 50})
    model = ak.StructuredDataRegressor(
        column_types={"review": "text"}, max_model_size=4000, **SEARCH
    )
    return model.fit(x, targets, **HOLDOUT)


def _kernel():
    x, y = shop()
    model = ak.StructuredDataRegressor(models=["kernel"], quantiles=[0.1, 0.9], **SEARCH)
    with (
        mock.patch("fastak.blocks.tabular._block.log_link", return_value=True),
        tempfile.TemporaryDirectory() as scratch,
    ):
        model.fit(x.drop(columns="review"), y, **HOLDOUT).save(f"{scratch}/model")
        return ak.load(f"{scratch}/model")


def counts(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, rng.poisson(np.exp(x[:, 0] - 1))


def _bands():
    model = ak.StructuredDataRegressor(models=["linear"], quantiles=[0.1, 0.9], **SEARCH)
    return model.fit(*counts(400, 0), validation_data=counts(400, 1))


def _threshold():
    x, y = counts(400, 0)
    model = ak.StructuredDataClassifier(threshold="auto", pos_label="many", squeeze=True, **SEARCH)
    return model.set_params(models=["linear"]).fit(x, np.where(y > 1, "many", "none"), **HOLDOUT)


def dense_towns(rows, seed):
    """The target is the ratio of two columns that mostly move together."""
    rng = np.random.default_rng(seed)
    homes, ratio = rng.lognormal(5, 1.5, rows), rng.uniform(2, 5, rows)
    homes[::11] = np.nan
    return pd.DataFrame({"homes": homes, "people": np.nan_to_num(homes, nan=99) * ratio}), ratio


def paired(pairs=True):
    block, node = ak.StructuredDataBlock(block_type="trees"), ak.StructuredDataInput()
    block.pairs, block.max_depth = pairs, 2  # as the search chooses
    model = ak.AutoModel(node, ak.RegressionHead()(block(node)), **SEARCH)
    return model.fit(*dense_towns(300, 0), **HOLDOUT)


def districts(rows, seed):
    """The target is how far a size is from the usual one in its district."""
    rng, usual = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 20, 25)
    district, apart = rng.integers(25, size=rows), rng.normal(size=rows)
    return pd.DataFrame(
        {"district": [f"d{n}" for n in district], "size": usual[district] + apart}
    ), apart


def grouped(group_means=True):
    block, node = ak.StructuredDataBlock(block_type="trees"), ak.StructuredDataInput()
    block.group_means, block.max_depth = group_means, 2  # as the search chooses
    model = ak.AutoModel(node, ak.RegressionHead()(block(node)), **SEARCH)
    return model.fit(*districts(900, 0), **HOLDOUT)


def _realmlp():
    model = ak.StructuredDataRegressor(models=["realmlp"], max_model_size=2000, **SEARCH)
    return model.fit(*regions(400, 0), epochs=8, **HOLDOUT)


def timid_rows(seed):
    x = np.random.default_rng(seed).normal(size=(200, 2)).astype("float32")
    return x, (x[:, 0] > 0).astype(int)


def timid(head=None, **arguments):
    """Trials so short that they are right but unsure, which calls for a temperature."""
    node, settings = ak.Input(), SEARCH | {"max_trials": 2, "learning_rate": 0.02} | arguments
    output = (head or ak.ClassificationHead())(ak.DenseBlock(1, 4, False)(node))
    model = ak.AutoModel(node, output, **settings)
    return model.fit(*timid_rows(0), epochs=5, validation_data=timid_rows(1))


def _tagger():
    tags = [["good"] if n % 2 else ["bad", "long"] for n in range(160)]
    model = ak.TextClassifier(multi_label=True, max_length=64, **SEARCH)
    return model.fit(reviews()[0], tags, **HOLDOUT)


def _encoded(kind):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        checkpoint("encoder", kind, lowercase=False)
        return ak.TextClassifier(pretrained="encoder", **SEARCH).fit(*reviews(), **HOLDOUT)


def _vision_transformer():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        dinov2("encoder")
        return ak.ImageClassifier(pretrained="encoder", **SEARCH).fit(*gradients(), **HOLDOUT)


def _demand(family, **arguments):
    rng = np.random.default_rng(0)
    weather = pd.DataFrame({"sky": rng.choice(["sun", "rain"], 143), "heat": rng.normal(size=143)})
    model = ak.TimeseriesForecaster(
        predict_until=3, quantiles=[0.1, 0.9], models=[family], **SEARCH
    )
    return model.set_params(**arguments).fit(weather, rng.poisson(np.resize(WEEKS, 140) / 9 + 1))


def _zero_shot():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        chronos("forecaster")
        return _demand("pretrained", pretrained="forecaster")


def _far_forecaster():
    week = pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")
    days = pd.date_range("2024-01-01", periods=140, freq=week)
    table = pd.DataFrame({"store": "a", "item": np.tile([1, 2], 140), "day": days.repeat(2)})
    table["meter"] = FAR + 9 * table["day"].dt.weekday + np.random.default_rng(0).normal(size=280)
    names = {"time_column": "day", "series_column": ["store", "item"], "models": ["linear"]}
    model = ak.TimeseriesForecaster(lookback=10, predict_until=6, **names, **SEARCH)
    return model.fit(table, "meter")


FAR = 1.7e9
WEEKS = pd.Series(np.tile([3.0, 9, 4, 1, 7, 20, 18], 20), pd.date_range("2024-01-01", periods=140))
_GRU = [ak.Embedding(embedding_dim=4), ak.RNNBlock(True, False, 1, "gru")]
_TEXTS = reviews(4, 1)[0]


# For each: how to fit it, and rows to predict.
def regions(rows, seed):
    """Amounts whose spread depends on a region, of which one is "NA" and one is not known."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {"region": ["NA", "EU", "APAC", None] * (rows // 4), "a": rng.normal(size=rows)}
    )
    return x, (5 + 4 * x["a"] + np.where(x["region"] == "NA", 5, 0.5) * rng.normal(size=rows)).clip(
        0
    )


def _spread():
    model = ak.StructuredDataRegressor(models=["linear"], quantiles=[0.1, 0.9], **SEARCH)
    return model.fit(*regions(400, 0), validation_data=regions(5200, 1))


def scans(count):
    """Pictures of 12 bits and of several sizes. Every fourth is bright."""
    rng, bright = np.random.default_rng(count), np.arange(count) % 4 == 0
    sizes = rng.integers(9, 20, (count, 2))
    pixels = (
        rng.integers(0, 2000, size) + 2000 * own for size, own in zip(sizes, bright, strict=True)
    )
    return [Image.fromarray(x.astype("uint16")) for x in pixels], np.where(bright, "bright", "dim")


def _scans():
    model = ak.ImageClassifier(image_size=8, max_model_size=3000, augment=False, **SEARCH)
    return model.fit(*scans(120), epochs=8, **HOLDOUT)


def _indexed_forecaster():
    noise = np.random.default_rng(0).normal(size=len(WEEKS))
    y = pd.Series(WEEKS + noise, pd.date_range("2024", periods=len(WEEKS)))
    return ak.TimeseriesForecaster(lookback=14, predict_until=3, models=["linear"], **SEARCH).fit(
        y=y
    )


def _dated_forecaster(family):
    days, rng = pd.date_range("2023-11-01", "2024-12-20"), np.random.default_rng(0)
    means = np.outer([4, 9, 20], 1 + 2 * (days.strftime("%m-%d") == "12-23"))
    table = pd.DataFrame({"shop": np.repeat([1, 2, 3], len(days)), "day": np.tile(days, 3)})
    names = {"time_column": "day", "series_column": "shop", "models": [family]}
    given = {"holidays": ["2023-12-25", "2024-12-25"], "quantiles": [0.1, 0.9], "lookback": 56}
    model = ak.TimeseriesForecaster(predict_until=5, **names, **given, **SEARCH)
    return model.fit(table.assign(units=rng.poisson(means).ravel()), "units")


def _monotone():
    model = ak.StructuredDataRegressor(monotone={"price/kg": 1}, missing_values=[-200], **SEARCH)
    return model.fit(shop()[0].drop(columns="review"), shop()[1], **HOLDOUT)


RARE = {
    "monotone": (_monotone, shop(5, 1)[0]),
    "dated_trees": (lambda: _dated_forecaster("trees"), None),
    "dated_smoothing": (lambda: _dated_forecaster("statistical"), None),
    "group_means": (grouped, districts(20, 1)[0]),
    "realmlp": (_realmlp, regions(20, 2)[0]),
    "spread": (_spread, regions(20, 2)[0].replace({"EU": "eu"})),
    "scans": (_scans, scans(6)[0]),
    "indexed_forecaster": (_indexed_forecaster, None),
    "table_network": (_table_network, shop(20, 1)[0].drop(columns="review")),
    "baseline": (_baseline, clusters(3)[0]),
    "transformer": (
        lambda: _fit(ak.TextInput(), [ak.Transformer(embedding_dim=8, dense_dim=8)], *reviews()),
        _TEXTS,
    ),
    "masked_gru": (lambda: _fit(ak.TextInput(), _GRU, *reviews()), _TEXTS),
    "image_layers": (lambda: _fit(ak.ImageInput(), [Distorting()], *stripes()), stripes(5)[0]),
    "airbench": (_airbench, stripes(5, (16, 16))[0]),
    "naive_forecaster": (_naive, WEEKS),
    "far_regressor": (_far_regressor, shop(20, 1)[0]),
    "kernel": (_kernel, shop(20, 1)[0].drop(columns="review")),
    "bands": (_bands, counts(20, 2)[0]),
    "threshold": (_threshold, counts(40, 2)[0]),
    "paired_trees": (paired, dense_towns(20, 1)[0]),
    "temperature": (timid, timid_rows(2)[0][:8]),
    "tagger": (_tagger, _TEXTS),
    "wordpiece": (lambda: _encoded("wordpiece"), _TEXTS),
    "unigram": (lambda: _encoded("unigram"), _TEXTS),
    "vision_transformer": (_vision_transformer, gradients(4)[0]),
    "statistical_forecaster": (lambda: _demand("statistical"), None),
    "tree_forecaster": (lambda: _demand("trees"), None),
    "pretrained_forecaster": (_zero_shot, None),
    "far_forecaster": (_far_forecaster, None),
}
