import functools
import importlib.util
import io
import itertools
import json
import os
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import BACKEND, QUICK, clusters, run_python, small, stripes

X, Y = stripes()


@pytest.fixture
def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model.fastak")
    return tmp_path / "model.fastak"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    entries[name] = change(entries[name])
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)


def test_a_loaded_estimator_is_the_same_and_can_be_saved_again(classifier, saved):
    ak.load(saved).set_params(threshold=0.25).save(saved)
    loaded = ak.load(saved)
    assert type(loaded) is ak.ImageClassifier
    assert loaded.get_params() == classifier.get_params() | {"threshold": 0.25}
    assert loaded.history == classifier.history
    assert loaded.evaluate(X, Y) == classifier.evaluate(X, Y)
    pd.testing.assert_frame_equal(loaded.leaderboard(), classifier.leaderboard())
    assert zipfile.ZipFile(saved).namelist() == ["fastak.json", "model.keras"]
    assert os.listdir(saved.parent) == [saved.name]


@pytest.mark.slow
def test_it_loads_in_a_new_process_on_the_other_backend(classifier, saved):
    other = "jax" if BACKEND == "tensorflow" else "tensorflow"
    np.save(saved.parent / "x.npy", X)
    script = (
        "import sys, numpy, fastak; model = fastak.load(sys.argv[1]); model.save(sys.argv[1]);"
        "print(model.predict_proba(numpy.load(sys.argv[2])).tolist())"
    )
    backend = other if importlib.util.find_spec(other) else BACKEND
    output = run_python("-c", script, saved, saved.parent / "x.npy", backend=backend)
    for found in (json.loads(output), ak.load(saved).predict_proba(X)):
        np.testing.assert_allclose(found, classifier.predict_proba(X), atol=1e-5)


def test_a_damaged_or_foreign_file_gets_a_clear_error(classifier, saved):
    whole = saved.read_bytes()
    classifier.export_model().save(saved.parent / "plain.keras")
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    cuts = [whole[:n] for n in (0, 3, 200, len(whole) // 2, len(whole) - 1)]
    for content in (*cuts, flipped, b"a,b\n1,2\n", (saved.parent / "plain.keras").read_bytes()):
        saved.write_bytes(content)
        with pytest.raises(
            ValueError, match="not a model saved by fastak, or is damaged or cut off"
        ):
            ak.load(saved)


def with_entry(content, name, data=b"x", **how):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(name, data, **how)
    return file.getvalue()


def boasting(content):
    """Its last entry claims 4 GB."""
    at = content.rindex(b"PK\1\2") + 24
    return content[:at] + b"\0\0\0\xf0" + content[at + 4 :]


def test_an_archive_is_refused_whatever_names_or_sizes_it_claims(saved, monkeypatch):
    whole, header = saved.read_bytes(), io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, claim)
    names = ["assets/../../escaped", str(saved.parent / "escaped"), "assets\\..\\..\\escaped"]
    changes = [
        *(functools.partial(with_entry, name=name) for name in names),
        lambda old: with_entry(old, "assets/a", bytes(10**7), compress_type=zipfile.ZIP_DEFLATED),
        boasting,
    ]
    monkeypatch.setattr(keras.saving, "load_model", lambda *a, **k: pytest.fail("it was unpacked"))
    for inner, change in itertools.product((False, True), changes):
        saved.write_bytes(whole if inner else change(whole))
        if inner:
            rewrite(saved, "model.keras", change)
        with pytest.raises(ValueError, match="leads out of its folder|is compressed|claim more"):
            ak.load(saved)
    saved.write_bytes(with_entry(whole, "history/a.npy", header.getvalue()))
    with pytest.raises(ValueError, match="an array claims more"):
        ak.load(saved)
    assert os.listdir(saved.parent) == [saved.name]


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, "fastak.json", lambda text: json.dumps(json.loads(text) | {"format": 99}))
    with pytest.raises(ValueError, match="format version 99.*Upgrade fastak"):
        ak.load(saved)


def test_a_failed_save_leaves_the_old_file(classifier, saved, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        classifier.save(saved)
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == [saved.name]


class Double(keras.Layer):
    def call(self, x):
        return 2 * x


class Applying(ak.Block):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def build(self, hp, inputs):
        return self.make()(inputs[0])


def test_a_users_layer_comes_through_custom_objects(tmp_path):
    x, y = clusters()
    estimator = small(Applying(Double)).fit(x, y, **QUICK)
    estimator.save(tmp_path / "model")
    with pytest.raises(ValueError, match="custom_objects={'Double': Double}"):
        ak.load(tmp_path / "model")
    loaded = ak.load(tmp_path / "model", {"Double": Double})
    np.testing.assert_array_equal(loaded.predict_proba(x), estimator.predict_proba(x))


@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
def test_code_goes_neither_into_a_file_nor_out_of_one(saved):
    estimator = small(Applying(lambda: keras.layers.Lambda(lambda x: 2 * x))).fit(
        *clusters(), **QUICK
    )
    with pytest.raises(ValueError, match="holds a Python lambda"):
        estimator.save(saved)
    estimator.export_model().save(saved.parent / "code.keras")
    rewrite(saved, "model.keras", lambda _: (saved.parent / "code.keras").read_bytes())
    with pytest.raises(ValueError, match="(?i)lambda"):
        ak.load(saved)
