"""The base classes of pretrained models."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak import _clock
from fastak.backend import framework, set_weights
from fastak.blocks.core import _flops
from fastak.blocks.core._dependencies import Dependency, Say, Unavailable
from fastak.blocks.pretrained import _hub
from fastak.layers import seeded

IMAGENET_MEAN, IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@dataclass(frozen=True)
class ModelStats:
    """A network's output shape, its size, and the flops of one image's forward pass."""

    shape: tuple[int, ...]
    parameters: int
    flops: float


_stats: dict[tuple[str, tuple[int, ...]], ModelStats] = {}  # building takes up to seconds


class PretrainedModel(Dependency):
    """A network and its weights. A graph has one for each name and folder, and reads it once.

    Attributes:
        repository: Where its files are on the hub, unless they are in `folder`.
        revision: The repository's pinned commit, if it has one.
        commit: If none is pinned, the commit of the first file fetched. All files come from it.
        megabytes: The size of its weights, if that is known.
    """

    downloads = True
    alternative = "Or pass pretrained=False, or a folder."
    revision: str | None = None
    commit: str | None = None
    megabytes: int | None = None

    def __init__(self, name: str, folder: Path | None) -> None:
        self.name, self.repository, self.folder = name, name, folder
        self._weights: Any = None

    @property
    def is_fetched(self) -> bool:
        return self._weights is not None

    def fetch(self, say: Say = lambda message: None) -> Any:
        """Get the weights. Raises `ValueError` for a bad folder, and otherwise `Unavailable`."""
        if self._weights is None and self.error is None:
            with contextlib.suppress(Unavailable), self.reading(), seeded(), framework.on_cpu():
                self._weights = self._read(say)  # reading must not need a working GPU
        if self._weights is None:
            raise self.error or AssertionError
        return self._weights

    def load_into(self, model: keras.Model) -> keras.Model:
        set_weights(model, self.fetch())
        return model

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any error within this scope into the `ValueError` or `Unavailable` of `fetch`."""
        try:
            yield
        except ImportError as error:
            advice = "pip install huggingface_hub safetensors"
            self.error = Unavailable(f"Pretrained weights need {error.name}: {advice}")
            raise self.error from error
        except Exception as error:  # the clients have many kinds, and Keras raises Exception
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
            if self.folder is not None:
                raise ValueError(
                    f"pretrained names {self.folder}, which holds no weights of {self.name} "
                    f"that can be read ({reason})."
                ) from error
            failed = "used" if type(error) is ValueError else "downloaded"
            self.error = Unavailable(f"{self.name} could not be {failed} ({reason})")
            raise self.error from error

    def settings(self, name: str = "config.json") -> Any:
        """Read one of the checkpoint's JSON files. Return an empty dict if it is absent."""
        try:
            return json.loads(self.file(name).read_bytes())
        except _hub.Absent:
            return {}

    def file(self, name: str, say: Say | None = None) -> Path:
        """Return the path of one of the checkpoint's files. `say` announces a download."""
        if self.folder is not None:
            is_named = name == _hub.WEIGHTS and self.folder.is_file()
            if not (path := self.folder if is_named else self.folder / name).is_file():
                raise _hub.Absent(f"it has no {name}")
            return path
        size = f" ({self.megabytes} MB)" if self.megabytes else ""
        message = f"Downloading {self.repository}{size} from the Hugging Face hub"
        message += "; pretrained=False does without"
        wanted = self.revision or self.commit
        with self._downloading():
            path = _hub.download(self.repository, name, wanted, lambda: say and say(message))
        if wanted is None:
            self.commit = _hub.commit_of(path)
        return path

    def _read(self, say: Say) -> Any:
        raise NotImplementedError

    def _state(self, say: Say) -> dict[str, np.ndarray]:
        """Read the arrays in the checkpoint's `model.safetensors`."""
        from safetensors.numpy import load_file

        return load_file(self.file(_hub.WEIGHTS, say))

    @contextlib.contextmanager
    def _downloading(self) -> Iterator[None]:
        start = _clock.now()
        try:
            yield
        finally:
            self.download_seconds += _clock.now() - start


def assign_by_name(model: keras.Model, weights: Mapping[str, np.ndarray]) -> keras.Model:
    for weight in model.weights:
        weight.assign(weights[weight.name])
    return model


def scaling_of(mean: Any, deviation: Any, white: float = 1.0) -> tuple[Any, Any]:
    """Return the `scaling` that takes pixels up to `white`, and then standardises them."""
    mean, deviation = (np.broadcast_to(np.asarray(x, float), 3) for x in (mean, deviation))
    if not (deviation > 0).all():
        raise ValueError(f"it gives its pixels a deviation of {deviation.tolist()}")
    return (white / deviation).tolist(), (-mean / deviation).tolist()


def check_shapes(weights: Mapping[str, np.ndarray], shapes: Mapping[str, Any]) -> None:
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise ValueError("its weights do not have the shapes that its config.json gives")


class PretrainedImageModel(PretrainedModel):
    """A network that computes a feature map from RGB images.

    Attributes:
        scaling: What pixels from 0 to 1 are multiplied by, and what is then added.
        smallest: The side of the smallest images that it takes.
        stride: What each side has to be a multiple of.
        resolutions: The sides to search, the best first. ImageNet's, and cheaper ones.
        enlarges_to: Untuned. Small images gain little from more pixels a side than this.
    """

    scaling: tuple[Any, Any]
    smallest, stride = 32, 1
    resolutions: tuple[int, ...] = (224, 160, 128, 96, 64)
    enlarges_to = 128

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        """Build the network, without its weights."""
        raise NotImplementedError

    def stats(self, shape: tuple[int, ...]) -> ModelStats:
        if (self.name, shape) not in _stats:
            model = self.build(shape)
            model.trainable = False
            size = model.count_params(), _flops.layer_flops(model)
            _stats[self.name, shape] = ModelStats(tuple(model.output.shape[1:]), *size)
        return _stats[self.name, shape]
