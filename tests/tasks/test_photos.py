import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fastak as ak
from fastak.data.photos import ResizeOptions
from tests.helpers import QUICK, Runs, numpy, photo_folder, stripes, trials_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def fitted(folder):
    return ak.ImageClassifier(max_trials=1, seed=0, verbose=0).fit(folder, validation_data=folder)


def test_a_folder_and_its_paths_give_the_same_answers(fitted, folder):
    paths, labels = ak.list_images(folder), ["blå"] * 12 + ["red"] * 12
    for x in (folder, str(folder), paths, np.array(paths), pd.Series(paths)):
        assert fitted.predict(x).ravel().tolist() == labels
    assert fitted.predict(paths[-1:]).tolist() == [["red"]]
    assert fitted.predict(folder / "red").shape == (12, 1)
    assert fitted.evaluate(folder) == fitted.evaluate(paths, labels)
    assert fitted.evaluate(folder)[0] == pytest.approx(fitted.leaderboard()["score"][0], abs=1e-5)


def test_validation_predictions_name_each_photo(fitted, folder, tmp_path):
    later = photo_folder(tmp_path / "later", each=3)
    given = ak.ImageClassifier(**fitted.get_params()).fit(folder, validation_data=later, epochs=1)
    for model, source in ((fitted, folder), (given, later)):
        found = model.validation_predictions()
        assert list(found["file"]) == [ak.list_images(source)[row] for row in found.index]


def test_the_export_takes_uint8_of_any_size(fitted, folder, tmp_path):
    fitted.save(tmp_path / "model.fastak")
    loaded = ak.load(tmp_path / "model.fastak")
    exported = loaded.export_model()
    assert (exported.input.dtype, exported.input.shape) == ("uint8", (None, None, None, 3))
    for path in ak.list_images(folder)[::11]:
        pixels, expected = np.asarray(Image.open(path))[None], fitted.predict_proba([path])
        np.testing.assert_allclose(numpy(exported(pixels)), expected, atol=0.01)
        np.testing.assert_allclose(loaded.predict_proba(pixels * 1.0), expected, atol=0.01)
    with pytest.raises(ValueError, match="takes pixels from 0 to 255"):
        fitted.predict(pixels / 255)


def test_a_corrupt_photo_is_named_before_training(fitted, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "photos")
    (tmp_path / "photos" / "red" / "05.JPG").write_bytes(b"\xff\xd8\xff")
    runs = Runs()
    with pytest.raises(ValueError, match="05.JPG cannot be read"):
        ak.ImageClassifier(image_size=8).fit(tmp_path / "photos", callbacks=[runs])
    assert runs.count == 0
    with pytest.raises(ValueError, match="05.JPG cannot be read"):
        fitted.predict(tmp_path / "photos")


@pytest.mark.slow
def test_trials_and_later_calls_share_one_decoding(folder, tmp_path, monkeypatch, capsys):
    seen, decode = [], ResizeOptions.decode
    monkeypatch.setattr(ResizeOptions, "decode", lambda *a: seen.extend(a[1]) or decode(*a))
    for trials in (1, 2):
        model = ak.ImageClassifier(max_trials=trials, directory=tmp_path, models=["mlp"], seed=0)
        model.fit(folder, **QUICK)
    assert seen == ak.list_images(folder)
    assert len(trials_of(model)) == 2
    output = capsys.readouterr().out
    assert output.count("Decoded 24 photo(s)") == output.count("Resuming after 1 trial") == 1


def test_a_model_of_arrays_reads_files(classifier, tmp_path):
    x, _ = stripes(6)
    for row, pixels in enumerate(x):
        Image.fromarray(pixels).save(tmp_path / f"{row}.png")
    np.testing.assert_array_equal(classifier.predict_proba(tmp_path), classifier.predict_proba(x))
