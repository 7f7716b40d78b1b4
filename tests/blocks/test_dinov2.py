import json
from pathlib import Path

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.blocks.image._backbones import DefaultBackbone
from fastak.blocks.pretrained._dinov2 import SMALL, Dinov2
from fastak.layers import ToColour
from tests.blocks.test_backbones import built
from tests.checkpoints import WIDTH, checkpoint, dinov2
from tests.helpers import gradients, numpy, only_tensorflow, trainer_for

X, Y = gradients()
ONE = {"max_trials": 1, "seed": 0, "verbose": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return dinov2(tmp_path_factory.mktemp("dinov2"))


def described(x, values=(), **arguments):
    problem = trainer_for(ak.ImageClassifier(**arguments), x, np.arange(len(x)) % 2).problem
    return problem.describe(dict(values))


@pytest.mark.slow
@only_tensorflow
def test_it_gives_what_transformers_gives():
    """references/encoders.py wrote the file, with transformers on PyTorch."""
    recorded = json.loads(Path(__file__).with_name("dinov2_vector.json").read_text())
    y, x, channel = np.mgrid[:84, :154, :3]
    pixels, network = (x * (channel + 1) + y * x // 16) % 256 / 255, Dinov2(SMALL, None)
    scaled = (pixels * network.scaling[0] + network.scaling[1]).astype("float32")
    found = numpy(network.load_into(network.build(pixels.shape))(scaled[None]))
    np.testing.assert_allclose(found.mean((0, 1, 2))[::24], recorded, atol=2e-4)


def test_small_images_are_offered_it_if_they_are_few_and_look_like_photos():
    few = described(X)
    assert few.family == "pretrained"
    larger = described(X, few.presets["fine"])
    assert [need.name for need in larger.requirements] == [SMALL]
    assert larger.values["image_block/pretrained/dinov2/resolution"] == 168
    noise = np.random.default_rng(0).permutation(X.reshape(-1, 3)).reshape(X.shape)
    for other in (noise, X[:, :24], X[..., 0], np.resize(X, (5001, *X.shape[1:]))):
        assert described(other).family == "cnn"


def test_retraining_on_more_rows_keeps_the_winner(folder, monkeypatch):
    (folder / "preprocessor_config.json").write_text("{}")
    monkeypatch.setattr("fastak.blocks.pretrained._hub.download", lambda _, name, *a: folder / name)
    monkeypatch.setattr("fastak.blocks.image._backbones.SMALL", "some/dinov2")
    monkeypatch.setattr(DefaultBackbone, "backbone", "dinov2", raising=False)
    model = ak.ImageClassifier(**ONE).fit(X, Y, validation_split=0.25)
    monkeypatch.setattr("fastak.data.specs._image._MAX_THUMBNAILS", 10)
    assert model.retrain(X, Y).embed(X).shape == (len(X), 2 * WIDTH)
    assert model.score(X, Y) == 1


@pytest.mark.slow
def test_fine_tuning_moves_all_its_weights_a_little(folder):
    model = ak.ImageClassifier(pretrained=folder, models=["fine_tuned"], augment=False, **ONE)
    model.fit(X, Y, epochs=6, batch_size=10, validation_split=0.25)
    (tuned,) = (x for x in model.export_model().layers if isinstance(x, keras.Model))
    network = Dinov2("tiny", folder)
    start = network.load_into(network.build((168, 168, 3))).get_weights()
    moves = [np.abs(new - old).max() for new, old in zip(tuned.get_weights(), start, strict=True)]
    assert 0 < min(moves) <= max(moves) < 0.01
    assert model.score(X, Y) == 1


@pytest.mark.parametrize(
    ("settings", "gain", "bias"),
    [
        ({"image_mean": [0.5, 0.4, 0], "image_std": [0.5, 0.2, 1]}, [2, 5, 1], [-1, -2, 0]),
        ({"image_mean": 0.5, "image_std": 0.25, "rescale_factor": 2 / 255}, 8, -2),
        ({"image_mean": 0.5, "image_std": 0.25, "do_normalize": False}, 1, 0),
        ({"image_mean": 102, "image_std": 51, "do_rescale": False}, 5, -2),
    ],
)
def test_pixels_are_scaled_as_its_preprocessor_says(settings, gain, bias, tmp_path):
    (dinov2(tmp_path) / "preprocessor_config.json").write_text(json.dumps(settings))
    (frozen,) = built(ak.ImageClassifier(pretrained=tmp_path), X).frozen
    raw = keras.Input(X.shape[1:])
    (layer,) = (x for x in keras.Model(raw, frozen.apply(raw)).layers if isinstance(x, ToColour))
    np.testing.assert_allclose(layer.gain, gain)
    np.testing.assert_allclose(layer.bias, bias)


def test_what_cannot_be_used_is_refused_before_training(folder, tmp_path):
    def refused(message, pretrained):
        with pytest.raises(ValueError, match=message):
            ak.ImageClassifier(pretrained=pretrained, **ONE).fit(X, Y)

    refused("'bert', and fastak reads dinov2, resnet18", checkpoint(tmp_path))
    refused("not the ones with GELU", dinov2(tmp_path, use_swiglu_ffn=True))
    refused("do not have the shapes", dinov2(tmp_path, mlp_ratio=4))
    refused("neither a folder nor", tmp_path / "none")
