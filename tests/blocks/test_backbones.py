import http.server
import json
import re
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import fastak as ak
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.blocks.pretrained._base import PretrainedImageModel
from fastak.blocks.pretrained._named import named
from fastak.blocks.pretrained._timm import TimmResNet
from fastak.training import TrainRequest
from fastak.training.device import _feature_cache
from fastak.tuners import _costs
from tests.checkpoints import resnet
from tests.helpers import (
    QUICK,
    numpy,
    only_jax,
    only_tensorflow,
    real_data,
    run_python,
    serial,
    stripes,
    trainer_for,
    trials_of,
)

PHOTOS = stripes(24, (64, 64, 3), classes=2)[0]
PHOTOS[::2, ::4] = 255
LABELS = np.arange(24) % 2


@pytest.fixture(scope="module")
def weights():
    """A folder with ResNet-18's, as the hub has it."""
    return Path(hub_file(18)).parent


def hub_file(depth):
    try:
        return TimmResNet(f"resnet{depth}", None).file("model.safetensors", print)
    except Exception as error:
        # The hub's own errors are OSErrors. Its HTTP client's package differs between its releases.
        if not {"OSError", "TransportError"} & {kind.__name__ for kind in type(error).__mro__}:
            raise
        pytest.skip(f"the hub cannot be reached: {error!r}")


@pytest.fixture
def offline(monkeypatch):
    def refuse(**arguments):
        tries.append(arguments)
        raise ConnectionError("no route")

    tries = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda **file: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *arguments, **how: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    return tries


def around(*blocks, **arguments):
    x = node = ak.ImageInput()
    for block in blocks:
        x = block(x)
    defaults = {"max_trials": 1, "seed": 0, "verbose": 0}
    return ak.AutoModel(node, ak.ClassificationHead()(x), **defaults | arguments)


def built(model, x, values=()):
    trainer = trainer_for(model, x, np.arange(len(x)) % 2)
    return trainer.problem.graph.build(
        fixed_hyperparameters(dict(values)), trainer.problem.dataset.specs, 0
    )


@pytest.mark.parametrize("depth", [18, pytest.param(50, marks=pytest.mark.slow)])
def test_the_resnets_give_timms_logits(depth):
    """references/resnets.py wrote the file, with timm on PyTorch."""
    recorded = json.loads(Path(__file__).with_name("timm_logits.json").read_text())
    state = load_file(hub_file(depth))
    y, x, channel = np.mgrid[:128, :128, :3]
    image = ((x * (channel + 1) + y * x // 16) % 256).astype("uint8")[None]
    values = {"res_net_block/pretrained/depth": depth, "res_net_block/pretrained/resolution": 128}
    (frozen,) = built(around(ak.ResNetBlock(pretrained=True)), image.repeat(8, 0), values).frozen
    raw = keras.Input(image.shape[1:])
    features = numpy(keras.Model(raw, frozen.apply(raw))(image))[0]
    logits = state["fc.weight"] @ features + state["fc.bias"]
    np.testing.assert_allclose(logits[::50], recorded[str(depth)], atol=1e-3)


@pytest.mark.slow
@only_tensorflow
@pytest.mark.parametrize("kind", [ak.ResNetBlock, ak.XceptionBlock, ak.EfficientNetBlock])
def test_a_new_backbone_keeps_small_images_small_and_their_detail(kind):
    model = built(around(kind()), stripes(8, (28, 28))[0]).model
    convolutions = [x for x in model._flatten_layers() if isinstance(x, keras.layers.Conv2D)]
    assert max(layer.output.shape[1] for layer in convolutions) == 28


@pytest.mark.slow
def test_frozen_features_are_computed_and_delivered_once(weights, monkeypatch, tmp_path):
    made, compile_ = [], _feature_cache.FeatureCache._compile
    monkeypatch.setattr(
        _feature_cache.FeatureCache, "_compile", lambda *a: made.append(1) or compile_(*a)
    )
    blocks = ak.Normalization(), ak.ResNetBlock(pretrained=weights), ak.DenseBlock()
    trainer = trainer_for(around(*blocks), PHOTOS, LABELS)
    for units in (16, 32):
        result = trainer.run(
            TrainRequest({"dense_block/num_units": units}, trainer.problem.dataset.folds, 10)
        )
        assert result.scores["accuracy"] == 1
    assert len(made) == 1

    model = ak.ImageClassifier(pretrained=weights, max_trials=1, verbose=0).fit(PHOTOS, LABELS)
    assert len(made) == 2  # for five folds
    assert 11e6 < model.export_model().count_params() < 12e6
    model.save(tmp_path / "model")
    assert ak.load(tmp_path / "model").score(PHOTOS / 1.0, LABELS) == 1


@pytest.mark.slow
def test_fine_tuning_moves_the_pretrained_weights_a_little(weights):
    model = around(ak.ImageBlock(pretrained=weights), models=["fine_tuned"])
    model.fit(PHOTOS[:, :32, :32], LABELS, epochs=2, batch_size=9, validation_split=0.25)
    (backbone,) = (x for x in model.export_model().layers if isinstance(x, keras.Model))
    start = TimmResNet("resnet18", weights).fetch()
    moves = [
        np.abs(new - old).max() for new, old in zip(backbone.get_weights(), start, strict=True)
    ]
    assert 0 < max(moves) < 1e-3
    assert model.score(PHOTOS[:, :32, :32], LABELS) == 1


@pytest.mark.slow
@only_tensorflow
def test_efficientnet_gives_what_keras_gives_from_the_same_download(tmp_path, monkeypatch):
    make, file = keras.applications.EfficientNetB0, tmp_path / "a.weights.h5"
    x = np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), dtype="uint8")
    donor = make(False, None)
    for layer in donor.layers:  # an untrained network needs statistics for its output to be sane
        layer.momentum = 0.0
    donor(2.0 * x, training=True)
    donor.save_weights(file)
    monkeypatch.setattr("keras.src.utils.file_utils.get_file", lambda *arguments, **how: file)
    block = ak.EfficientNetBlock(pretrained=True, name="block")
    (frozen,) = built(around(block), x, {"block/pretrained/resolution": 64}).frozen
    raw, expected = keras.Input(x.shape[1:]), numpy(make(False, pooling="avg")(x))
    found = numpy(keras.Model(raw, frozen.apply(raw))(x))
    np.testing.assert_allclose(found, expected, atol=0.01 * expected.std(0).mean())


def test_offline_the_search_goes_on_without(offline, capsys):
    with pytest.warns(UserWarning, match="resnet18 could not be downloaded.*went on without"):
        model = ak.ImageClassifier(max_trials=1, seed=0).fit(PHOTOS, LABELS, **QUICK)
    assert "Downloading timm/resnet18.a1_in1k (47 MB)" in capsys.readouterr().out
    assert (len(offline), list(trials_of(model)["image_block/family"])) == (1, ["cnn"])


def test_weights_that_were_asked_for_have_to_be_there(offline, tmp_path):
    with pytest.raises(OSError, match="no route"):
        ak.ImageClassifier(pretrained=True, verbose=0).fit(PHOTOS, LABELS)
    with pytest.raises(ValueError, match="has no model.safetensors"):
        ak.ImageClassifier(pretrained=tmp_path, verbose=0).fit(PHOTOS, LABELS)
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(ValueError, match="holds no weights of resnet18"):
        ak.ImageClassifier(pretrained=tmp_path, verbose=0).fit(PHOTOS, LABELS)


def test_a_resnet_without_a_config_is_read_whole_or_refused(tmp_path):
    network = named(resnet(tmp_path, (3, 4, 6, 3)), PretrainedImageModel)
    assert (network.name, len(network.fetch())) == ("resnet34", 2 * 36)
    state = load_file(file := tmp_path / "model.safetensors")
    save_file(state | {"layer1.0.se.fc1.weight": np.ones(3, "float16")}, file)
    with pytest.raises(ValueError, match="would go unused, such as layer1.0.se.fc1.weight"):
        named(tmp_path, PretrainedImageModel).fetch()


@pytest.mark.parametrize("nested", [True, False])
def test_a_resnet_gets_the_mean_and_deviation_of_its_config(nested, tmp_path):
    own = {"mean": [0.5, 0.4, 0.0], "std": [0.5, 0.2, 1.0]}
    config = {"architecture": "resnet18"} | ({"pretrained_cfg": own} if nested else own)
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = named(tmp_path, PretrainedImageModel).scaling
    np.testing.assert_allclose(found, [[2, 5, 1], [-1, -2, 0]])


def test_only_photos_are_offered_pretrained_weights_unless_told():
    def family(x, **arguments):
        return built(ak.ImageClassifier(**arguments), x).family

    assert family(PHOTOS) == family(PHOTOS / 255) == family(PHOTOS[..., 0], pretrained=True)
    assert family(PHOTOS) == "pretrained"
    assert family(PHOTOS, pretrained=False) == family(PHOTOS[:, :32]) == family(PHOTOS - 0.5)
    assert family(PHOTOS[..., 0]) == family(PHOTOS[:, :32]) == "cnn"
    with pytest.raises(ValueError, match="no pretrained 'cnn'"):
        family(PHOTOS, pretrained=True, models=["cnn"])


@pytest.mark.parametrize(("rate", "resolution"), [(2e9, 128), (5e8, 64), (1e8, None)])
def test_the_resolution_shrinks_to_fit_the_budget(monkeypatch, rate, resolution):
    from fastak.tuners import _budget, _history, _state
    from fastak.tuners.strategies.greedy import _space

    monkeypatch.setattr(_costs, "_CPU", _costs._Device(rate, 0, 0, efficiency=1))
    monkeypatch.setattr("fastak.backend.KernelManager.throughput", lambda self: rate)
    trainer = trainer_for(ak.ImageClassifier(), PHOTOS, LABELS)
    history = _history.TrialHistory(trainer.problem.scorer.rank)
    starts = _space.starts(_state.SearchState(serial(trainer), history, _budget.Budget(40, None)))
    values = next((start.values for start in starts if start.family == "pretrained"), {})
    assert values.get("image_block/pretrained/resolution") == resolution


@pytest.mark.slow
def test_fifty_photos_are_enough(weights):
    folder = real_data("ants_bees")
    model = ak.ImageClassifier(max_trials=1, seed=0, verbose=0).fit(folder / "train")
    assert model.score(folder / "val") >= 20 / 24


@only_jax
def test_weights_are_read_though_the_default_device_compiles_nothing(weights, monkeypatch):
    import jax
    from jax._src import compiler

    broken, stock = jax.devices()[1], compiler.compile_or_get_cached

    def compile_for(backend, computation, devices, *arguments):
        if broken in devices:
            raise jax.errors.JaxRuntimeError("RET_CHECK failure dnn_support != nullptr")
        return stock(backend, computation, devices, *arguments)

    monkeypatch.setattr(compiler, "compile_or_get_cached", compile_for)
    with jax.default_device(broken):
        with pytest.raises(jax.errors.JaxRuntimeError):
            jax.numpy.ones((3, 5, 7)) + 1
        assert len(TimmResNet("resnet18", weights).fetch()) == 2 * 20  # kernels and biases


@pytest.mark.slow
def test_a_download_is_pinned_and_has_the_token_and_outlasts_a_busy_hub(monkeypatch, tmp_path):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers.get("Authorization")))
            self.send_response(200 if len(requests) > 1 else 503)
            self.send_header("X-Repo-Commit", self.path.split("/")[-2])
            self.send_header("ETag", '"abc"')
            self.send_header("Content-Length", "7")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    requests = []
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        script = f"from {TimmResNet.__module__} import TimmResNet as T; "
        script += "print(T('resnet18', None).file('model.safetensors').read_text())"
        try:
            assert run_python("-c", script).strip() == "weights"
        finally:
            server.shutdown()
    files = {request for request in requests if request[0].endswith("model.safetensors")}
    ((path, token),) = files
    assert re.fullmatch("/timm/resnet18.a1_in1k/resolve/[0-9a-f]{40}/model.safetensors", path)
    assert token == "Bearer hf_made_up"
