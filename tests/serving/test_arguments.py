import json
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.auto_model._arguments import decode, encode
from fastak.blocks.graph._topology import sort_graph
from tests.helpers import Small


def round_trip(known=None, **arguments):
    return decode(json.loads(json.dumps(encode(arguments), allow_nan=False)), known or {})


def test_plain_values():
    values = {
        "a": (1, [2.5, None]),
        "b": {3: b"\xff", "type": "tuple"},
        "c": float("inf"),
        "d": "é",
    }
    assert round_trip(**values) == values
    assert round_trip(a=Path("x/y"), b=np.int64(3)) == {"a": "x/y", "b": 3}


def test_names_and_frequencies_as_pandas_gives_them():
    found = round_trip(a=pd.Index(["x", "é"]), b=np.array(["x"]), c={-1}, d=pd.Timedelta("15min"))
    assert found == {"a": ["x", "é"], "b": ["x"], "c": [-1], "d": "15min"}
    assert round_trip(freq=pd.offsets.MonthEnd(3)) == {"freq": "3ME"}


def test_keras_objects_keep_their_settings():
    found = round_trip(
        loss=keras.losses.Huber(delta=3.0),
        metric=keras.metrics.mean_absolute_error,
        optimizer=keras.optimizers.SGD(momentum=0.5),
        objective=keras_tuner.Objective("val_x", "max"),
    )
    assert (found["loss"].get_config()["delta"], found["optimizer"].momentum) == (3, 0.5)
    assert found["metric"] is keras.metrics.mean_absolute_error
    assert found["objective"] == keras_tuner.Objective("val_x", "max")


@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
def test_a_lambda_inside_a_keras_object_stays_out():
    metric = keras.metrics.MeanMetricWrapper(lambda a, b: a - b, name="gap")
    assert "lambda" not in json.dumps(encode({"metric": metric}))
    with pytest.raises(ValueError, match="custom_objects"):
        round_trip(metric=metric)["metric"](1, 2)


def test_a_graph_keeps_its_shape_and_its_arguments():
    node = ak.ImageInput("photo", image_size=(4, 6))
    trunk = ak.ConvBlock(filters=keras_tuner.engine.hyperparameters.Choice("f", [2, 4]))(node)
    outputs = [ak.ClassificationHead(pos_label="a")(Small()(trunk)), ak.RegressionHead()(trunk)]
    before, after = (
        sort_graph(node, outputs),
        sort_graph(**round_trip({"Small": Small}, inputs=node, outputs=outputs)),
    )
    assert vars(after.inputs[0]) == vars(before.inputs[0])
    assert [(type(b), repr(vars(b)), s) for b, s in after.steps] == [
        (type(b), repr(vars(b)), s) for b, s in before.steps
    ]
