"""What every block has to do, on every backend."""

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.backend import set_weights
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.data import inputs_of
from fastak.layers._functional import single
from fastak.training import TrainRequest
from tests.helpers import BACKEND, numpy, reviews, trainer_for

IMAGE, SEQUENCE, VECTOR = (10, 6, 3), (7, 2), (5,)
TABLE, TEXT = "table", "text"
# Each block, with the shape of a row that it takes, or the kind of input.
CASES = [
    (ak.ConvBlock, IMAGE),
    (ak.ConvBlock, SEQUENCE),
    (ak.DenseBlock, VECTOR),
    (ak.EfficientNetBlock, IMAGE),
    (ak.Flatten, IMAGE),
    (ak.ImageAugmentation, IMAGE),
    (ak.ImageBlock, IMAGE),
    (ak.Merge, SEQUENCE),
    (ak.Normalization, VECTOR),
    (ak.ResNetBlock, IMAGE),
    (ak.XceptionBlock, IMAGE),
    (ak.RNNBlock, SEQUENCE),
    (ak.SpatialReduction, IMAGE),
    (ak.TemporalReduction, SEQUENCE),
    (ak.CategoricalToNumerical, TABLE),
    (ak.StructuredDataBlock, TABLE),
    (ak.Embedding, TEXT),
    (ak.TextBlock, TEXT),
    (ak.TextToIntSequence, TEXT),
    (ak.TextToNgramVector, TEXT),
    (ak.Transformer, TEXT),
    (ak.Transformer, SEQUENCE),
    (ak.TimeseriesBlock, SEQUENCE),
    (ak.ClassificationHead, IMAGE),
    (ak.RegressionHead, SEQUENCE),
]


STOCK = (ak.EfficientNetBlock, ak.XceptionBlock)  # from keras.applications, and slow to build


def test_every_block_is_covered():
    public = [getattr(ak, name) for name in ak.__all__]
    blocks = {kind for kind in public if isinstance(kind, type) and issubclass(kind, ak.Block)}
    assert {kind for kind, _ in CASES} == blocks - {ak.Block, ak.Head}


def data_for(shape):
    rng = np.random.default_rng(0)
    if shape == TABLE:
        return pd.DataFrame({"a": [np.nan, *rng.normal(size=11)], "b": list("xyz") * 4})
    return reviews(12)[0] if shape == TEXT else rng.normal(size=(12, *shape)).astype("float32")


def graph_around(kind, shape):
    node = {TABLE: ak.StructuredDataInput, TEXT: ak.TextInput}.get(shape, ak.Input)()
    if shape in (TABLE, TEXT):  # a block before the head leaves only the families that take steps
        after = ak.Embedding() if kind is ak.TextToIntSequence else ak.Merge()
        return ak.AutoModel(node, ak.ClassificationHead()(after(kind()(node))))
    if issubclass(kind, ak.Head):
        return ak.AutoModel(node, kind()(node))
    sources = [node, ak.DenseBlock()(node)] if kind is ak.Merge else node
    block = kind("b0") if kind is ak.EfficientNetBlock else kind()
    return ak.AutoModel(node, ak.ClassificationHead()(block(sources)))


def sample(trainer, seed):
    """A random point. Choices reveal further choices, so it goes round until none is new."""
    values, rng = {}, np.random.default_rng(seed)
    while True:
        description = trainer.problem.describe(values)
        assert description.error is None, (values, description.error)
        new = [hp for hp in description.hp.space if hp.name not in values]
        if not new:
            return description
        values |= {hp.name: hp.random_sample(int(rng.integers(1, 1 << 30))) for hp in new}


@pytest.mark.parametrize(
    ("kind", "shape"),
    [pytest.param(*case, marks=[pytest.mark.nightly] * (case[0] in STOCK)) for case in CASES],
    ids=lambda v: getattr(v, "__name__", len(v) if isinstance(v, tuple) else v),
)
@pytest.mark.slow
def test_it_builds_trains_and_round_trips(kind, shape, tmp_path):
    if kind in STOCK and BACKEND != "tensorflow":
        pytest.skip("its layers are Keras's own, and take minutes here")
    trainer = trainer_for(graph_around(kind, shape), data_for(shape), np.arange(12) % 3)
    samples = [sample(trainer, seed) for seed in range(1 if kind in STOCK else 4)]
    values = min(samples, key=lambda description: description.flops).values

    result = trainer.run(TrainRequest(values, trainer.problem.dataset.folds, epochs=1))
    assert result.status == "completed", result.error
    model = trainer.problem.graph.build(
        fixed_hyperparameters(values), trainer.problem.dataset.specs, seed=0
    ).model
    initial = [numpy(weight) for weight in model.trainable_weights]
    set_weights(model, result.weights[0])
    assert all(np.isfinite(weight).all() for weight in result.weights[0])
    assert not np.array_equal(initial[0], numpy(model.trainable_weights[0]))

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert isinstance(shape, str) or loaded.input_shape == (None, *shape)
    dataset = trainer.problem.dataset
    for rows in (1, 3):
        x = dataset.source.take(dataset.scored_rows[:rows], *inputs_of(dataset.specs))
        found = numpy(loaded(single(list(x.values()))))
        np.testing.assert_allclose(found, result.predictions[0][:rows], atol=1e-4)
