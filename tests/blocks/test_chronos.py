import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastak as ak
from fastak.blocks.pretrained import _hub
from fastak.blocks.pretrained._chronos import CHRONOS, ChronosCheckpoint
from fastak.layers import Chronos
from fastak.training.device._feature_cache import FeatureCache
from tests.checkpoints import checkpoint, chronos
from tests.helpers import numpy, only_tensorflow, trials_of

ONE = {"max_trials": 1, "seed": 0, "verbose": 0, "predict_until": 5}
RNG = np.random.default_rng(0)
NOISE = pd.DataFrame({"deal": RNG.choice(["no", "yes"], 125), "heat": RNG.normal(size=125)})
Y = RNG.normal(size=120)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return chronos(tmp_path_factory.mktemp("chronos"))


def called(source, inputs, ahead, quantiles=()):
    layer = source.layer(ahead, quantiles, mean=False)
    layer.build(None)
    return numpy(source.load_into(layer)({name: np.asarray(x) for name, x in inputs.items()}))


@pytest.mark.slow
@only_tensorflow
def test_it_gives_what_its_makers_package_gives():
    """references/chronos_2.py wrote the file, with chronos-forecasting on PyTorch."""
    recorded = json.loads(Path(__file__).with_name("chronos_forecasts.json").read_text())
    names = {"targets": "sales", "known_numbers": "price", "past_numbers": "sensor"}
    windows = {n: np.float32(recorded[own])[None, :, None] for n, own in names.items()}
    source = ChronosCheckpoint(CHRONOS, None)
    for name, inputs in (("alone", {"targets": windows["targets"]}), ("with_covariates", windows)):
        found = called(source, inputs, range(1, 21), [0.1, 0.9])
        np.testing.assert_allclose(found[0, :, 0], recorded[name], atol=2e-3)


def test_a_forecast_depends_on_no_padding_no_other_row_and_no_unit(folder):
    source, x = ChronosCheckpoint("tiny", folder), np.float32(Y[:28]).reshape(2, 7, 2)
    found = called(source, {"targets": x}, range(1, 6))
    padded = np.pad(x[1:], ((0, 0), (9, 0), (0, 0)), constant_values=np.nan)
    moved = called(source, {"targets": 1000 * padded + 50}, range(3, 6))
    np.testing.assert_allclose((moved - 50) / 1000, found[1:, 2:], atol=1e-4)


def test_a_category_stands_for_the_mean_target_that_went_with_it(folder):
    source, x = ChronosCheckpoint("tiny", folder), np.float32([1, 10, 3, 20])[None, :, None]
    hashes = np.int32([7, 9, 7, 9, 9, 5])[None, :, None]
    means = np.float32([2, 15, 2, 15, 15, np.nan])[None, :, None]
    np.testing.assert_allclose(
        called(source, {"targets": x, "known_hashes": hashes}, [1, 2]),
        called(source, {"targets": x, "known_numbers": means}, [1, 2]),
        rtol=1e-5,
    )


def test_a_blank_is_a_category_wherever_there_is_a_row(folder):
    source = ChronosCheckpoint("tiny", folder)
    x = np.float32([np.nan, 1, 10, 3, 20])[None, :, None]
    hashes = np.int32([0, 0, 9, 0, 9, 9, 0])[None, :, None]
    means = np.float32([np.nan, 2, 15, 2, 15, 15, 2])[None, :, None]
    np.testing.assert_allclose(
        called(source, {"targets": x, "known_hashes": hashes}, [1, 2]),
        called(source, {"targets": x, "known_numbers": means}, [1, 2]),
        rtol=1e-5,
    )
    config = source.layer([1], [], mean=False).get_config()
    del config["blanks"]  # as a stored layer may be
    assert not Chronos.from_config(config).blanks


def test_blank_numbers_are_zeros_only_in_a_column_that_marks_events(folder):
    source, step = ChronosCheckpoint("tiny", folder), np.arange(62)
    x = np.float32(Y[:60] + 9 * (step[:60] % 6 == 0) + 9 * (step[:60] >= 50))[None, :, None]

    def forecast(is_given, blank):
        numbers = np.where(is_given, 1 + step % 5, blank).astype("float32")[None, :, None]
        return called(source, {"targets": x, "known_numbers": numbers}, [1, 2])

    events, unrelated, late = step % 6 == 0, step % 7 == 1, step >= 50
    np.testing.assert_allclose(forecast(events, np.nan), forecast(events, 0), rtol=1e-5)
    for is_given in (unrelated, late):
        assert np.abs(forecast(is_given, np.nan) - forecast(is_given, 0)).max() > 1e-3


def test_quantiles_beyond_its_own_follow_exponential_tails(folder):
    levels = [0.001, 0.02, 0.1, 0.7, 0.98, 0.999]
    layer = ChronosCheckpoint("tiny", folder).layer([1], levels, mean=False)
    own = stats.laplace.ppf([0.1, 0.5, 0.9])
    expected = np.where(np.equal(levels, 0.7), own[2] / 2, stats.laplace.ppf(levels))
    np.testing.assert_allclose((own @ layer.readout)[1:], expected)


def test_only_the_scored_origins_are_forecast_and_the_model_is_the_scored_one(
    folder, monkeypatch, tmp_path
):
    caches, compile_ = [], FeatureCache._compile
    monkeypatch.setattr(FeatureCache, "_compile", lambda *a: caches.append(a[0]) or compile_(*a))
    model = ak.TimeseriesForecaster(pretrained=folder, quantiles=[0.2, 0.8], **ONE).fit(NOISE, Y)
    assert [list(cache.done.values()) for cache in caches] == [[20]]
    model.save(tmp_path / "model")
    rows = ak.load(tmp_path / "model").backtest(NOISE[:120], Y, origins=20)
    error = np.mean(np.square(rows["actual"] - rows["forecast"]))
    assert error == pytest.approx(trials_of(model)["score"][0], 1e-4)
    assert model.retrain(NOISE, Y).predict_quantiles().shape == (5, 1, 2)


@pytest.mark.slow
@only_tensorflow
def test_it_is_exported_in_every_format(folder, tmp_path):
    """`export` itself runs what it wrote, and compares the answers."""
    model = ak.TimeseriesForecaster(pretrained=folder, **ONE).fit(NOISE, Y)
    for name in ("saved", "model.onnx", "model.tflite"):
        model.export(tmp_path / name)
        assert (tmp_path / name).exists()


def test_offline_the_search_goes_on_unless_it_was_asked_for(monkeypatch, tmp_path):
    def download(*arguments):
        raise ConnectionError("no route")

    monkeypatch.setattr(_hub, "download", download)
    model = ak.TimeseriesForecaster(models=["pretrained", "linear"], **ONE | {"max_trials": 2})
    with pytest.warns(UserWarning, match="chronos-2 could not be.*went on without"):
        model.fit(y=Y)
    with pytest.raises(OSError, match="could not be downloaded"):
        ak.TimeseriesForecaster(pretrained=True, **ONE).fit(y=Y)
    with pytest.raises(ValueError, match="'bert', and fastak reads Chronos2Model"):
        ak.TimeseriesForecaster(pretrained=checkpoint(tmp_path), **ONE).fit(y=Y)
