"""The calls of AutoKeras's tutorials, with their habits, on a few rows."""

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import numpy, photo_folder, reviews, stripes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_a_folder"),
]
# One epoch on a few rows may learn nothing, and random targets cannot be learned.
MAY_NOT_LEARN = pytest.mark.filterwarnings("ignore:No trial beat")
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"sex": ["male", "female"] * 200, "age": RNG.uniform(1, 80, 400)})
DATA = {
    "Image": lambda n=40: stripes(n, (28, 28)),
    "Text": lambda n=40: (np.array([text.encode() for text in reviews(n)[0]]), np.arange(n) % 2),
    "StructuredData": lambda n=40: (PEOPLE[:n].to_numpy().astype(str), np.arange(n) % 2),
}


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", DATA)
def test_a_task_learns_from_the_tutorials_first_call(family, kind):
    x, y = DATA[family](200)
    model = getattr(ak, family + kind)(overwrite=True, max_trials=1, seed=0)
    assert model.fit(x[:160], y[:160], validation_split=0.15).score(x[160:], y[160:]) > 0.8


@MAY_NOT_LEARN
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", DATA)
def test_a_task_is_fitted_several_times(family, kind):
    x, y = DATA[family]()
    model = getattr(ak, family + kind)(overwrite=True, max_trials=1)
    model.fit(x, y, validation_split=0.15, epochs=1)
    with pytest.warns(UserWarning, match="validation_data has no rows"):
        model.fit(x, y, validation_data=(x[5000:], y[5000:]), epochs=1, batch_size=2)
    assert model.predict(x).shape == (40, 1)
    history = model.fit(x[:30], y[:30], validation_data=(x[30:], y[30:]), epochs=1).history
    assert model.evaluate(x[30:], y[30:])[0] <= history["val_loss"][0] * 1.001 + 1e-6


def test_a_table_with_names_and_types():
    types = {"sex": "categorical", "age": "numerical"}
    model = ak.StructuredDataClassifier(list(types), types, max_trials=1, overwrite=True)
    model.fit(*DATA["StructuredData"](), epochs=1, validation_split=0.2)
    assert model.schema_["type"].to_dict() == types


@pytest.mark.parametrize(
    ("family", "blocks"),
    [
        ("Image", lambda: [ak.ImageBlock(block_type="resnet", normalize=True, augment=False)]),
        ("Image", lambda: [ak.Normalization(), ak.ImageAugmentation(horizontal_flip=False)]),
        ("Text", lambda: [ak.TextBlock(block_type="ngram")]),
        ("StructuredData", lambda: [ak.StructuredDataBlock()]),
        ("StructuredData", lambda: [ak.DenseBlock()]),
    ],
)
def test_a_custom_search_space(family, blocks):
    x, y = DATA[family](400)
    output = node = getattr(ak, f"{family}Input")()
    for block in blocks():
        output = block(output)
    model = ak.AutoModel(inputs=node, outputs=ak.ClassificationHead()(output), max_trials=1, seed=0)
    assert model.fit(x, y, epochs=10, validation_split=0.2).score(x, y) > 0.8


@MAY_NOT_LEARN
@pytest.mark.parametrize("wired", [False, True])
def test_several_inputs_and_heads_on_ten_rows_of_five_classes(wired):
    x = [RNG.random((10, 32, 32, 3)).astype("float32"), RNG.choice(list("abc"), (10, 3))]
    y = [RNG.random((10, 1)).astype("float32"), np.array([4, 0, 1, 1, 3, 2, 2, 0, 0, 1])]
    inputs = [ak.ImageInput(), ak.StructuredDataInput()]
    outputs = [
        ak.RegressionHead(metrics=["mae"]),
        ak.ClassificationHead(loss="categorical_crossentropy", metrics=["accuracy"]),
    ]
    if wired:
        images = ak.ImageAugmentation()(ak.Normalization()(inputs[0]))
        images = ak.Merge()([ak.ConvBlock()(images), ak.ResNetBlock(version="v2")(images)])
        trunk = ak.Merge()([images, ak.DenseBlock()(inputs[1])])
        outputs = [head(trunk) for head in outputs]
    model = ak.AutoModel(inputs=inputs, outputs=outputs, overwrite=True, max_trials=1)
    model.fit(x, y, epochs=1, batch_size=3, validation_split=0.15)
    assert [answer.shape for answer in model.predict(x)] == [(10, 1), (10, 1)]
    assert np.isfinite(model.evaluate(x, y)).all()


class SingleDenseLayer(ak.Block):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def build(self, hp, inputs=None):
        units = hp.Int("num_units", min_value=32, max_value=512, step=32)
        return keras.layers.Dense(units)(keras.tree.flatten(inputs)[0])


@MAY_NOT_LEARN
def test_a_block_of_ones_own():
    node, x, y = ak.Input(), RNG.random((100, 20)), RNG.random((100, 1))
    output = ak.RegressionHead()(SingleDenseLayer()(node))
    model = ak.AutoModel(node, output, overwrite=True, max_trials=1)
    model.fit(x, y, epochs=1)
    assert model.evaluate(x, y)[0] == pytest.approx(np.mean((model.predict(x) - y) ** 2))


@MAY_NOT_LEARN
def test_the_export_takes_a_channel_axis():
    x, y = DATA["Image"]()
    model = ak.ImageClassifier(overwrite=True, max_trials=1)
    model.fit(x, y, epochs=3, validation_split=0.2)
    model.export_model().save("model_autokeras.keras")
    loaded = keras.models.load_model("model_autokeras.keras", custom_objects=ak.CUSTOM_OBJECTS)
    for found in (loaded.predict(x[..., None], verbose=0), numpy(loaded(x[..., None]))):
        np.testing.assert_allclose(found, model.predict_proba(x), atol=1e-5)


def test_loading_from_folders(tmp_path):
    how = {"validation_split": 0.25, "seed": 123, "image_size": (12, 12), "batch_size": 4}
    folder = photo_folder(tmp_path / "photos")
    train = ak.image_dataset_from_directory(folder, subset="training", **how)
    test = ak.image_dataset_from_directory(folder, subset="validation", **how)
    model = ak.ImageClassifier(overwrite=True, max_trials=1, seed=0)
    assert model.fit(train.take(4), validation_data=test).evaluate(test)[1] == 1
