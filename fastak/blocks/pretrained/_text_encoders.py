"""Pretrained text encoders: those that fastak knows, and any that the user names."""

from __future__ import annotations

import functools
import json
import math
import posixpath
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained._base import PretrainedModel, assign_by_name, check_shapes
from fastak.blocks.pretrained._bert import WINDOW, Architecture, encoder_weights
from fastak.blocks.pretrained._vocabulary import Vocabulary
from fastak.layers import TextEncoder

_MODULES = ("Transformer", "Pooling", "Normalize")
# Keyed by both of sentence-transformers' spellings. Scaling to unit length cancels any divisor.
_POOLINGS = dict.fromkeys(("mean", "mean_tokens", "mean_sqrt_len_tokens"), "mean")
_POOLINGS |= dict.fromkeys(("cls", "cls_token"), "first")


class _Known(NamedTuple):
    """A checkpoint whose cost can be predicted without downloading anything."""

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
        self._known = known = None if folder else next(matches, None)
        super().__init__(known.repository if known else name, folder)
        if known:
            self.revision, self.megabytes = known.revision, known.megabytes

    def encoder(self, typical: int = 1) -> TextEncoder:
        """Create a layer without weights. For an unknown checkpoint, read its configuration."""
        shape, opening, closing, pooling = self._layout
        relative = shape.kind == "mpnet"
        return TextEncoder(*shape[1:], WINDOW, opening, closing, relative, pooling, typical)

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.encoder().shapes.values()))

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(json.loads(self.file("tokenizer.json").read_bytes()))

    def load_into(self, model: keras.Model) -> keras.Model:
        return assign_by_name(model, self.fetch())

    @functools.cached_property
    def _layout(self) -> tuple[Architecture, tuple[int, ...], int, str]:
        """The network's shape, the ids before and after a text, and the pooling."""
        if known := self._known:
            return known.architecture, known.opening, known.closing, "mean"
        shape, vocabulary = Architecture.of(self.settings()), self.vocabulary
        return shape, (vocabulary.opening,), vocabulary.closing, self._pooling()

    def _pooling(self) -> str:
        """Read what sentence-transformers does after the network, and refuse any other step."""
        folder = "1_Pooling"
        for module in self.settings("modules.json"):
            if (kind := module["type"].rpartition(".")[2]) not in _MODULES:
                raise ValueError(f"its modules.json has a {kind}, which fastak does not compute")
            folder = module["path"] if kind == "Pooling" else folder
        own = self.settings(posixpath.join(folder, "config.json"))
        flags = [name for name, is_on in own.items() if name.startswith("pooling_mode_") and is_on]
        modes = own.get("pooling_mode") or [name.removeprefix("pooling_mode_") for name in flags]
        mode = modes if isinstance(modes, str) else " and ".join(modes) or "mean"
        if mode not in _POOLINGS:
            raise ValueError(f"its pooling is {mode}, and fastak computes mean or cls")
        return _POOLINGS[mode]

    def _read(self, say: Say) -> dict[str, np.ndarray]:
        weights = encoder_weights(self._layout[0], self._state(say))
        check_shapes(weights, self.encoder().shapes)
        if self.vocabulary.tables["pieces"].max() >= len(weights["pieces"]):
            raise ValueError("its tokeniser has more pieces than its weights")
        return weights
