"""The base classes of pretrained models."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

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
    """A network and its weights. A graph has one for each name and folder, and reads it once."""

    downloads = True
    alternative = "Or pass pretrained=False, or a folder."

    def __init__(self, name: str, folder: Path | None) -> None:
        self.name, self.folder = name, folder
        self._weights: Any = None

    @property
    def is_fetched(self) -> bool:
        return self._weights is not None

    def fetch(self, say: Say = lambda message: None) -> Any:
        """Get the weights. Raises `ValueError` for a bad folder, and otherwise `Unavailable`."""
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

    def _read(self, say: Say) -> Any:
        raise NotImplementedError

    def _from_hub(
        self,
        repository: str,
        name: str,
        revision: str | None,
        megabytes: int | None,
        say: Say | None,
    ) -> Path:
        size, start = f" ({megabytes} MB)" if megabytes else "", time.monotonic()
        message = f"Downloading {repository}{size} from the Hugging Face hub"
        message += "; pretrained=False does without"
        try:
            return _hub.download(repository, name, revision, lambda: say(message) if say else None)
        finally:
            self.download_seconds += time.monotonic() - start


class PretrainedImageModel(PretrainedModel):
    """A network trained on ImageNet: "resnet18", "resnet50", or one of `keras.applications`.

    Attributes:
        scaling: What pixels from 0 to 1 are multiplied by, and what is then added.
        smallest: The side of the smallest images that it takes.
    """

    scaling: tuple[Any, Any]
    smallest = 32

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
