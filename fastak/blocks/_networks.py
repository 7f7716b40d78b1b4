"""Networks that were trained on ImageNet, and where their weights come from."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers

from fastak.backend import framework, set_weights
from fastak.blocks import _cost, _resnet
from fastak.blocks._context import seeded
from fastak.blocks._dependencies import Dependency, Say, Unavailable

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_HUB_FILE = "model.safetensors"
_MEGABYTES = {18: 47, 50: 102}
_REVISIONS = {
    18: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    50: "767268603ca0cb0bfe326fa87277f19c419566ef",
}


@dataclass(frozen=True)
class Outline:
    """`work` is for one image, without gradients."""

    shape: tuple[int, ...]
    parameters: int
    work: float


_outlines: dict[tuple[str, tuple[int, ...]], Outline] = {}  # building takes up to seconds


class Network(Dependency):
    """One for each `name` and `folder` in a graph, so that its weights are read once.

    Attributes:
        name: "resnet18" or "resnet50", or that of a class in `keras.applications`.
        scaling: What pixels from 0 to 1 are multiplied by, and what is then added.
        smallest: The side of the smallest images that it takes.
    """

    scaling: tuple[Any, Any]
    smallest = 32
    downloads = True
    alternative = "Or pass pretrained=False, or a folder."

    def __init__(self, name: str, folder: Path | None) -> None:
        self.name, self.folder = name, folder
        self._weights: list[np.ndarray] | None = None

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        """Without its weights."""
        raise NotImplementedError

    def outline(self, shape: tuple[int, ...]) -> Outline:
        if (self.name, shape) not in _outlines:
            model = self.build(shape)
            model.trainable = False
            size = model.count_params(), _cost.layer_work(model)
            _outlines[self.name, shape] = Outline(tuple(model.output.shape[1:]), *size)
        return _outlines[self.name, shape]

    @property
    def is_fetched(self) -> bool:
        return self._weights is not None

    def fetch(self, say: Say = lambda message: None) -> list[np.ndarray]:
        """A folder that lacks them is bad input. Any other failure raises `Unavailable`."""
        if self._weights is None and self.error is None:
            try:
                with seeded(), framework.on_cpu():  # reading must not depend on a working GPU
                    self._weights = self._read(say)
            except ImportError as error:
                self.error = Unavailable(
                    f"Pretrained weights need {error.name}: pip install huggingface_hub safetensors"
                )
            except Exception as error:  # the clients have many kinds, and Keras raises Exception
                reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
                if self.folder is not None:
                    raise ValueError(
                        f"pretrained names {self.folder}, which holds no weights of {self.name} "
                        f"that can be read ({reason})."
                    ) from error
                self.error = Unavailable(f"{self.name} could not be downloaded ({reason})")
        if self._weights is None:
            raise self.error or AssertionError
        return self._weights

    def load_into(self, model: keras.Model) -> keras.Model:
        set_weights(model, self.fetch())
        return model

    def _read(self, say: Say) -> list[np.ndarray]:
        raise NotImplementedError


class TimmResNet(Network):
    scaling = ((1 / _DEVIATION).tolist(), (-_MEAN / _DEVIATION).tolist())

    @staticmethod
    def depths(folder: Path | None) -> list[int]:
        """Those that there are weights for; a folder's file tells by its header."""
        file = folder and (folder if folder.is_file() else folder / _HUB_FILE)
        if file is None:
            return list(_MEGABYTES)
        if not file.is_file():
            raise ValueError(f"pretrained names {folder}, which has no {_HUB_FILE}.")
        with open(file, "rb") as opened:
            return [50 if b"layer1.0.conv3.weight" in opened.read(1 << 17) else 18]

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        return _resnet.timm_resnet(self._depth, shape)

    @property
    def _depth(self) -> int:
        return int(self.name.removeprefix("resnet"))

    def _read(self, say: Say) -> list[np.ndarray]:
        from safetensors.numpy import load_file

        place = self.folder or self._download(say)
        state = load_file(place if place.is_file() else place / _HUB_FILE)
        model = self.build((None, None, 3))
        weights = _resnet.timm_weights(model, state)
        model.set_weights(weights)  # which checks their shapes
        return weights

    def _download(self, say: Say) -> Path:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's, in a notebook
            from huggingface_hub import file_download  # noqa: F401
        import huggingface_hub as hub

        repository, revision = f"timm/{self.name}.a1_in1k", _REVISIONS[self._depth]
        file = {"repo_id": repository, "filename": _HUB_FILE, "revision": revision}
        if isinstance(cached := hub.try_to_load_from_cache(**file), str):
            return Path(cached)
        # Without `token=False` the client looks for one, which in Colab opens a dialog.
        try:
            # Offline this fails at once, where the download would retry for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(**file), token=False, timeout=10)
        except hub.errors.HfHubHTTPError as error:
            if error.response.status_code != 429 and error.response.status_code < 500:
                raise
        say(
            f"Downloading {repository} ({_MEGABYTES[self._depth]} MB) from the Hugging Face hub; "
            "pretrained=False does without"
        )
        return Path(hub.hf_hub_download(**file, token=False))


class Application(Network):
    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(name, folder)
        self._scales_itself = name.startswith("EfficientNet")
        self.scaling = (255.0, 0.0) if self._scales_itself else (2.0, -1.0)
        self.smallest = 71 if name == "Xception" else 32

    def build(self, shape: tuple[int | None, ...], weights: str | None = None) -> keras.Model:
        if keras.config.image_data_format() != "channels_last":
            raise ValueError(f"{self.name} needs Keras's image_data_format to be channels_last.")
        made = getattr(keras.applications, self.name)(False, weights, input_shape=shape)
        return keras.Model(made.input, made.output)  # under a name of its own

    def untrained(self, x: KerasTensor, halvings: int) -> KerasTensor:
        """For images of any size and scale. With no `halvings`, the stem keeps their size."""
        stems: list[keras.Layer] = []

        def adapted(layer: keras.Layer) -> keras.Layer:
            if isinstance(layer, layers.Rescaling | layers.Normalization | layers.ZeroPadding2D):
                return layers.Identity()
            config = layer.get_config()
            config |= {"padding": "same"} if "padding" in config else {}
            config |= {"momentum": 0.9} if "momentum" in config else {}
            if isinstance(layer, layers.Conv2D) and not stems:
                stems.append(layer)
                config["strides"] = 2 if halvings else 1
            return type(layer).from_config(config)

        stock = self.build((None, None, x.shape[-1]))
        made = keras.models.clone_model(stock, keras.Input(x.shape[1:]), adapted)
        return keras.Model(made.input, made.output)(x)

    def _read(self, say: Say) -> list[np.ndarray]:
        if self.folder is None:
            say(f"Taking {self.name}'s weights from Keras, which downloads them once")
            model = self.build((None, None, 3), "imagenet")
        else:
            model = self.build((None, None, 3))
            model.load_weights(self._file(self.folder))
        for layer in model.layers:
            # The published EfficientNets hold a deviation as their variance, for which Keras adds
            # a layer only when it downloads them.
            if self._scales_itself and isinstance(layer, layers.Normalization):
                layer.adapt_variance.assign(layer.adapt_variance * _DEVIATION.astype("float32"))
        return model.get_weights()

    def _file(self, folder: Path) -> Path:
        found = [folder] if folder.is_file() else sorted(folder.glob("*.h5"))
        found = [file for file in found if self.name.lower() in file.name.lower()] or found
        if len(found) != 1:
            raise FileNotFoundError(f"{len(found)} .h5 files could be meant")
        return found[0]
