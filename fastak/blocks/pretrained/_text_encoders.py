"""Pretrained text encoders: those that fastak knows, and any that the user names."""

from __future__ import annotations

import functools
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained._base import PretrainedModel
from fastak.blocks.pretrained._bert import WINDOW, Architecture, encoder_weights
from fastak.blocks.pretrained._hub import WEIGHTS
from fastak.blocks.pretrained._vocabulary import Vocabulary
from fastak.layers import TextEncoder

_FILES = (WEIGHTS, "tokenizer.json")


class _Known(NamedTuple):
    """A checkpoint whose cost can be told without the network."""

    repository: str
    revision: str
    megabytes: int
    architecture: Architecture
    opening: tuple[int, ...]
    closing: int


KNOWN = {
    "minilm": _Known(
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        91,
        Architecture("bert", 30522, 384, 6, 12, 1536, 1e-12),
        (101,),
        102,
    ),
    "e5": _Known(
        "intfloat/e5-small-v2",
        "ffb93f3bd4047442299a41ebb6fa998a38507c52",
        133,
        Architecture("bert", 30522, 384, 12, 12, 1536, 1e-12),
        (101, 23032, 1024),  # it was trained with "query:" before a text
        102,
    ),
    "mpnet": _Known(
        "sentence-transformers/all-mpnet-base-v2",
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
        438,
        Architecture("mpnet", 30527, 768, 12, 12, 3072, 1e-5),
        (0,),
        2,
    ),
    "multilingual": _Known(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        471,
        Architecture("bert", 250037, 384, 12, 12, 1536, 1e-12),
        (0,),
        2,
    ),
}


class TextCheckpoint(PretrainedModel):
    """A text encoder and its tokeniser. Its name is a key of `KNOWN`, a repository or a folder."""

    def __init__(self, name: str, folder: Path | None) -> None:
        matches = (known for key, known in KNOWN.items() if name in (key, known.repository))
        self._known = None if folder else next(matches, None)
        super().__init__(self._known.repository if self._known else name, folder)

    def encoder(self, typical: int = 1) -> TextEncoder:
        """A new layer, without its weights. Unless the checkpoint is known, this fetches it."""
        if known := self._known:
            shape, ends, pooling = known.architecture, (known.opening, known.closing), "mean"
        else:
            vocabulary = self.vocabulary
            shape, pooling = self._architecture, self._pooling
            ends = (vocabulary.opening,), vocabulary.closing
        return TextEncoder(*shape[1:], WINDOW, *ends, shape.kind == "mpnet", pooling, typical)

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.encoder().shapes.values()))

    @property
    def vocabulary(self) -> Vocabulary:
        self.fetch()
        return self._vocabulary

    def load_into(self, model: keras.Model) -> keras.Model:
        for weight in model.weights:
            weight.assign(self.fetch()[weight.name])
        return model

    def _read(self, say: Say) -> dict[str, np.ndarray]:
        from safetensors.numpy import load_file

        find = functools.partial(self._file, say=say)
        if self._known:
            self._architecture, self._pooling = self._known.architecture, "mean"
        else:
            self._architecture = Architecture.of(_json(find("config.json")))
            self._pooling = self._own_pooling()
        weights_file, tokeniser_file = map(find, _FILES)
        self._vocabulary = Vocabulary.of(_json(tokeniser_file))
        weights = encoder_weights(self._architecture, load_file(weights_file))
        shape = self._architecture
        expected = TextEncoder(*shape[1:], WINDOW, (0,), 0, shape.kind == "mpnet").shapes
        if {name: array.shape for name, array in weights.items()} != expected:
            raise ValueError("its weights do not have the shapes that its config.json gives")
        if self._vocabulary.tables["pieces"].max() >= shape.vocabulary:
            raise ValueError("its tokeniser has more pieces than its weights")
        return weights

    def _own_pooling(self) -> str:
        """What sentence-transformers would use. Most other checkpoints have no such file."""
        try:
            settings = _json(self._file("1_Pooling/config.json", lambda message: None))
        except OSError:
            return "mean"
        return "first" if settings.get("pooling_mode_cls_token") else "mean"

    def _file(self, name: str, say: Say) -> Path:
        if self.folder:
            return self.folder / name
        known, quiet = self._known, name != WEIGHTS
        revision, megabytes = (known.revision, known.megabytes) if known else (None, None)
        return self._from_hub(self.name, name, revision, megabytes, None if quiet else say)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
