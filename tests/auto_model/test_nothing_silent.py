"""Arguments and inputs that could be accepted, and then misread without a word."""

import io
import stat

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fastak as ak
from fastak.data import TableSpec, TextSpec, ValueSpec
from fastak.data.photos import ResizeOptions
from fastak.data.specs._table import RawTable, cells_of
from tests.helpers import QUICK, clusters, photo_folder, small

LINEAR = {"models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0}


def test_one_image_in_any_form_gets_one_answer(tmp_path):
    model = ak.ImageClassifier(models=["mlp"], max_trials=1, seed=0, verbose=0)
    model.fit(photo_folder(tmp_path), **QUICK)
    path = tmp_path / "red" / "00.png"
    with Image.open(path) as image:
        forms = [np.asarray(image), image, image.convert("RGBA"), [path.read_bytes()]]
        for form in forms:
            np.testing.assert_allclose(
                model.predict_proba(form), model.predict_proba([path]), atol=1e-4
            )
    with pytest.raises(ValueError, match="An image's bytes cannot be read"):
        model.predict([b"\0 no image"])
    with pytest.raises(ValueError, match="pass its column of paths as x"):
        model.fit("catalogue.csv", "category")


@pytest.mark.parametrize(("dtype", "top"), [("uint16", 4095), ("int32", 255), ("float32", 4095)])
def test_a_deep_picture_that_loses_its_levels_is_told(dtype, top):
    def read(highest):
        file = io.BytesIO()
        ramp = np.linspace(highest / 4, highest * 0.6, 64).reshape(8, 8)
        Image.fromarray(ramp.astype(dtype)).save(file, "TIFF")
        return len(np.unique(ResizeOptions(8, 8).read([file.getvalue()])))

    with pytest.warns(UserWarning, match="more than 8 bits"):
        assert read(top) < 32
    assert read(1 if dtype == "float32" else 65535) == 64


def test_texts_that_are_cut_by_default_are_told():
    texts = [f"{n} " + "word " * 1637 for n in range(10, 30)]
    with pytest.warns(UserWarning, match="100% of the texts are cut at 4,096.*50% of all"):
        TextSpec.infer(texts, "x", None)
    assert TextSpec.infer(texts, "x", 100).extent.characters == 100


def test_numbers_far_from_zero():
    times = 1.7e9 + np.arange(600) / 6
    with pytest.warns(UserWarning, match="float32 loses their precision"):
        ValueSpec.infer(times, "y")
    with_zeros = pd.DataFrame({"at": np.where(np.arange(600) % 14, times, 0)})
    assert TableSpec.infer(RawTable.read(with_zeros, "x", cells_of((), None)), "x", None).wide


def test_a_threshold_with_nothing_to_decide_is_refused():
    with pytest.raises(ValueError, match="threshold=0.99 decides between two classes"):
        small(threshold=0.99).fit(*clusters())


def test_scikit_learns_names_for_objectives_work():
    x, y = clusters(classes=2)
    assert small(objective="roc_auc").fit(x, y, **QUICK).leaderboard()["score"][0] == 1
    model = small(head=ak.RegressionHead(metrics=["r2"]), objective="r2").fit(x, y, **QUICK)
    assert model.evaluate(x, y)[1] == pytest.approx(model.score(x, y))
    assert list(model.leaderboard()["trial"]) == ["1", "baseline"]


def test_retrain_has_the_features_of_fit():
    x, y = clusters()
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "customer": np.arange(120) // 5, "churn": y})
    model = ak.StructuredDataClassifier(**LINEAR).fit(table, "churn", groups="customer")
    assert list(model.retrain(table.assign(new=x[:, 2]), "churn").schema_.index) == ["a", "b"]
    with pytest.raises(ValueError, match="no column 'b'"):
        model.retrain(table.drop(columns="b"), "churn")


def test_save_treats_a_file_as_open_would(classifier, tmp_path):
    target, link = tmp_path / "model", tmp_path / "latest"
    target.touch(0o600)
    link.symlink_to(target)
    classifier.save(link)
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o600)
    assert list(ak.load(target).classes_) == [0, 1, 2]

    target.write_bytes(b"precious")
    target.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only.*latest"):
        classifier.save(link)
    assert target.read_bytes() == b"precious"
    link.unlink()
    link.symlink_to(tmp_path / "gone" / "model")
    with pytest.raises(FileNotFoundError, match="latest"):
        classifier.save(link)
