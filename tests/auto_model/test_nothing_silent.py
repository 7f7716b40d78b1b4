"""Arguments and inputs that could be accepted, and then misread without a word."""

import io
import json
import stat

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fastak as ak
from fastak.data import ImageSpec, Spec, Specs, TableSpec, TextSpec, encode_inputs
from fastak.data.photos import ResizeOptions
from fastak.data.specs._table import RawTable, cells_of
from tests.helpers import QUICK, Runs, clusters, photo_folder, small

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


def test_a_network_says_that_it_reads_only_the_first_words():
    texts = [f"{'good' if n % 2 else 'bad'} " * 520 for n in range(40)]
    model = ak.TextClassifier(models=["cnn"], max_trials=1, seed=0, verbose=0)
    with pytest.warns(UserWarning, match="about 520 words, and a network reads the first 512"):
        model.fit(texts, np.arange(40) % 2, **QUICK)


def test_long_texts_are_read_whole_unless_they_are_few_and_that_is_told():
    texts = [f"{n} " + "word " * 1637 for n in range(10, 30)]
    assert TextSpec.infer(texts, "x", None).extent.characters >= len(texts[0])
    mixed = [*texts, *["a short one"] * 130]
    with pytest.warns(UserWarning, match=r"1\d% of the texts in x are cut at 4,096.* 50% of all"):
        TextSpec.infer(mixed, "x", None).encode(mixed, "x")
    assert len(TextSpec.infer(texts, "x", 100).encode(texts, "x")) == 20


@pytest.mark.parametrize("greeting", ["Hello and good morning. " * 8, "a " * 20])
def test_texts_that_are_longer_than_in_training_are_told(greeting):
    questions = [f"where is order {n}?" for n in range(200)]
    spec = TextSpec.infer(questions, "x", None)
    spec.encode([*questions, greeting], "x")  # as some were in training
    for rows in ([greeting + "why?"], [greeting + "why?"] * 20 + questions):
        with pytest.warns(UserWarning, match="cut at 64 characters or 16 words"):
            spec.encode(rows, "x")


def _spec_of(table):
    spec = TableSpec.infer(RawTable.read(table, "x", cells_of((), None)), "x", None)
    return Spec.from_json(json.loads(json.dumps(spec.to_json())))


def test_a_column_that_training_would_not_know_is_told():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"member": ["Yes", "No"] * 100, "age": rng.random(200)})
    table["street"] = [f"s{n}" for n in rng.integers(0, 300, 200)]
    spec = _spec_of(table)
    spec.encode(table.assign(member=["Maybe"] * 10 + ["No"] * 190), "x")
    spec.encode(table[:1].assign(street="new", age=np.nan), "x")  # many streets are new
    for changed, message in [
        (table.assign(member=["Yes", "Nope"] * 100), "'member'.*'Nope', in 100 of its 200"),
        (table[:1].assign(member="Y"), "'member'.*never saw"),
        (table.assign(street="t" + table["street"]), "'street'.*never saw"),
        (table.assign(age=np.nan), "'age' of x is empty in all 200 rows"),
    ]:
        with pytest.warns(UserWarning, match=message):
            spec.encode(changed, "x")


def test_a_category_in_another_case_or_width_is_the_known_one():
    known = ["Yes", "McKay", "iPhone 8", "Łódź", "St.", "a", "A"]
    given = ["\uff39es.", "MCKAY", "Iphone 8", "ŁÓDŹ", "ST", "a", "A"]
    spec = _spec_of(pd.DataFrame({"c": known * 9}))
    found, wanted = (spec.encode({"c": cells}, "x")["categories"][:] for cells in (given, known))
    np.testing.assert_array_equal(found, wanted)
    assert len(np.unique(found, axis=0)) == 7


def test_quantities_in_several_units_are_told():
    weights = [f"{n} {'kg' if n % 2 else 'g'}" for n in range(1, 41)] * 2
    with pytest.warns(UserWarning, match=r"'weight'.*several units, \['g', 'kg'\]"):
        _spec_of(pd.DataFrame({"weight": weights}))
    seats = [f"{n}{'ABC'[n % 3]}" for n in range(1, 41)] * 2
    assert _spec_of(pd.DataFrame({"seat": seats})).columns[0].type == "categorical"


def test_arguments_for_gradient_steps_are_told_if_there_were_none():
    model = ak.StructuredDataClassifier(learning_rate=0.1, **LINEAR)
    with pytest.warns(UserWarning, match=r"learning_rate and callbacks had no effect.*\(linear\)"):
        model.fit(*clusters(), callbacks=[Runs()], validation_split=0.25)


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


def test_a_threshold_that_is_set_after_fit_is_refused_too():
    x, y = clusters()
    model = ak.StructuredDataClassifier(models=["linear"], max_trials=1, seed=0, verbose=0)
    model.fit(x, y + (x[:, 0] > x[:, 0].mean()) * 3, validation_split=0.25).threshold = 0.99
    with pytest.raises(ValueError, match=r"threshold=0\.99 decides between two classes"):
        model.predict(x)


def test_a_plain_input_matches_a_frames_columns_by_name():
    x, y = clusters()
    frame = pd.DataFrame(x).add_prefix("c")
    model = small().fit(frame, y, **QUICK)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(x))
    for renamed in (frame.add_prefix("other"), frame.iloc[:, ::-1].rename(columns={"c0": "d"})):
        with pytest.raises(ValueError, match="no column 'c0'"):
            model.predict(renamed)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (8, 8, 3)])
def test_one_image_is_one_row_in_any_form_and_another_range_is_refused(shape):
    x = np.random.default_rng(0).integers(0, 256, (4, *shape), "uint8")
    spec, file = ImageSpec.infer(x, "x", None, "crop"), io.BytesIO()
    Image.fromarray(x[0].squeeze()).save(file, "PNG")
    for one in (x[0], x[0].squeeze(), Image.open(file)):
        np.testing.assert_array_equal(spec.encode(one, "x")[:], x[:1])
    for one in (file.getvalue(), io.BytesIO(file.getvalue()), [io.BytesIO(file.getvalue())]):
        assert encode_inputs(Specs((spec,), ()), one)[0].shape == (1, *shape)
    for scaled in (x / 255, x.astype("uint16") * 257):
        with pytest.raises(ValueError, match="fitted on pixels from 0 to 255"):
            spec.encode(scaled, "x")
