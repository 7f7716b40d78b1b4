"""Texts and photos as columns of a table, and as inputs of one graph."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fastak as ak
from fastak.blocks.pretrained import _hub
from fastak.tuners import _budget, _history, _state
from fastak.tuners.strategies.greedy._space import starts
from tests.checkpoints import WIDTH, checkpoint, dinov2
from tests.helpers import QUICK, gradients, only_tensorflow, reviews, serial, trainer_for, trials_of

PIXELS, LABELS = gradients()
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(len(LABELS), 2)), columns=["a", "b"])
PROSE = [f"it is the {'xyz'[n % 3] * (n + 1)} of my card" for n in range(len(LABELS))]
ONE = {"max_trials": 1, "seed": 0, "verbose": 0}
PHOTO = {"column_types": {"photo": "image"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table beside its photos, and a tiny DINOv2."""
    folder = tmp_path_factory.mktemp("catalogue")
    (folder / "pictures").mkdir()
    for row, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / "pictures" / f"{row} e\u0301.png")
    paths = [f"pictures/{row} \xe9.png" for row in range(len(PIXELS))]
    NOISE.assign(photo=paths, label=LABELS).to_csv(folder / "table.csv", index=False)
    dinov2(folder / "dinov2")
    return folder


@pytest.fixture(scope="module")
def fitted(folder):
    model = ak.StructuredDataClassifier(pretrained=folder / "dinov2", **PHOTO, **ONE)
    return model.fit(folder / "table.csv", "label", validation_split=0.25)


def families(estimator, x):
    trainer = trainer_for(estimator, x, LABELS)
    history = _history.TrialHistory(trainer.problem.scorer.rank)
    state = _state.SearchState(serial(trainer), history, _budget.Budget(None, 10))
    return [start.family for start in starts(state)]


def test_paths_are_beside_the_file_or_else_in_the_working_folder(fitted, folder, monkeypatch):
    table, expected = pd.read_csv(folder / "table.csv"), fitted.predict_proba(folder / "table.csv")
    assert list(expected.argmax(1)) == list(LABELS)
    assert list(fitted.schema_.loc["photo"][:2]) == ["image", "32x32"]
    with pytest.raises(
        ValueError, match="40 file.s. that are not in the working folder.*'pictures/0"
    ):
        fitted.predict(table)
    monkeypatch.chdir(folder)
    table["photo"] = " " + table["photo"].str.replace("/", "\\")
    np.testing.assert_array_equal(fitted.predict_proba(table), expected)


def test_a_row_without_a_photo_gets_a_black_one(fitted, folder, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "black.png")
    rows = pd.DataFrame({"a": 0, "b": 0, "photo": [str(tmp_path / "black.png"), None, "N/A"]})
    fitted.save(tmp_path / "model")
    found = ak.load(tmp_path / "model").predict_proba(rows)
    np.testing.assert_allclose(found[1:], found[[0, 0]], atol=1e-6)


@pytest.mark.slow
def test_without_pretrained_networks_every_family_reads_the_photos(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    table = pd.read_csv("table.csv")
    table.loc[0, "photo"] = None
    model = ak.StructuredDataClassifier(
        pretrained=False, directory=tmp_path, **PHOTO, **ONE | {"max_trials": 3}
    )
    trials = trials_of(model.fit(table, "label", batch_size=5, **QUICK))
    assert list(trials["structured_data_block/block_type"]) == ["trees", "linear", "mlp"]
    assert trials["score"].max() < 0.5


@pytest.mark.slow
@only_tensorflow
def test_a_table_with_photos_is_exported_in_every_format(fitted, tmp_path):
    """`export` itself runs what it wrote, and compares the answers."""
    fitted.export(tmp_path / "saved", strings=True)
    for name in ("model.onnx", "model.tflite"):
        fitted.export(tmp_path / name)
    assert {"saved", "model.onnx", "model.tflite"} <= {path.name for path in tmp_path.iterdir()}


def test_no_file_is_opened_unless_asked(folder, monkeypatch):
    monkeypatch.setattr(Image, "open", None)
    model = ak.StructuredDataClassifier(models=["linear"], **ONE)
    assert model.fit(folder / "table.csv", NOISE["a"] > 0).schema_["type"]["photo"] == "text"


def test_a_table_is_offered_encoders_for_prose_and_photos(folder):
    def offered(x, **arguments):
        return families(ak.StructuredDataClassifier(**arguments), x)

    plain, names = ["trees", "linear", "mlp"], [text[10:-11] + " jr" for text in PROSE]
    assert offered(NOISE.assign(name=names)) == offered(NOISE.assign(t=PROSE), pretrained=False)
    assert offered(NOISE.assign(name=names)) == plain
    assert offered(NOISE.assign(t=PROSE)) == ["trees", "linear", "pretrained", "mlp", "fine_tuned"]
    assert offered(folder / "table.csv", **PHOTO)[:2] == ["pretrained", "trees"]
    with pytest.raises(ValueError, match="the table has none"):
        ak.StructuredDataClassifier(pretrained=True, **ONE).fit(NOISE, LABELS)
    with pytest.raises(ValueError, match="'dinov2', and fastak reads bert"):
        ak.StructuredDataClassifier(pretrained=folder / "dinov2").fit(NOISE.assign(t=PROSE), LABELS)


@pytest.mark.parametrize(
    "family", ["pretrained", pytest.param("fine_tuned", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_a_text_and_a_number_both_count(family, tmp_path):
    texts, labels = reviews()
    table = pd.DataFrame({"review": texts, "size": np.random.default_rng(0).normal(size=160)})
    y = 2.0 * (labels == "good") + table["size"]  # each explains half of its variance
    model = ak.StructuredDataRegressor(
        column_types={"review": "text"}, pretrained=checkpoint(tmp_path), models=[family], **ONE
    )
    assert model.fit(table, y, validation_split=0.25).score(table, y) > 0.75


@pytest.mark.parametrize("useless", ["table", "photos"])
def test_a_useless_input_does_not_hurt(useless, folder):
    photos, table = ak.ImageInput(), ak.StructuredDataInput()
    branches = ak.ImageBlock(pretrained=folder / "dinov2")(photos), ak.StructuredDataBlock()(table)
    model = ak.AutoModel([photos, table], ak.ClassificationHead()(ak.Merge()(branches)), **ONE)
    y = LABELS if useless == "table" else NOISE["a"] > 0
    model.fit([PIXELS[:30], NOISE[:30]], y[:30], validation_split=0.2)
    assert model.score([PIXELS[30:], NOISE[30:]], y[30:]) >= 0.9
    assert model.embed([PIXELS, NOISE]).shape == (len(y), 2 + 2 * WIDTH)


def test_a_graph_of_several_inputs_starts_with_one_linear_model_and_keeps_its_networks():
    def offered(first, x, **arguments):
        model = ak.AutoModel([first, ak.Input()], ak.ClassificationHead(), **arguments)
        return families(model, [x, NOISE.to_numpy()])

    assert offered(ak.TextInput(), PROSE)[0] == offered(ak.ImageInput(), PIXELS)[0] == "joint"
    assert offered(ak.ImageInput(), PIXELS) == ["joint", "pretrained", "fine_tuned", "cnn"]
    assert offered(ak.ImageInput(), PIXELS, models=["cnn"]) == ["cnn"]
    assert offered(ak.ImageInput(), PIXELS[..., 0]) == ["cnn"]


@pytest.mark.slow
def test_offline_such_a_graph_goes_on_with_a_new_network(monkeypatch):
    def download(*arguments):
        raise ConnectionError("no route")

    monkeypatch.setattr(_hub, "download", download)
    model = ak.AutoModel([ak.ImageInput(), ak.Input()], ak.ClassificationHead(), **ONE)
    with pytest.warns(UserWarning, match="went on without"):
        model.fit([PIXELS, NOISE], LABELS, batch_size=10, **QUICK)
    assert list(trials_of(model)["image_block/family"]) == ["cnn"]
