"""Blocks that turn text into ids, and ids into vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, GraphError, check_arguments
from fastak.blocks.core._helpers import Float, Int, drop
from fastak.blocks.text._tensors import TextTensors, embed


class TextReader(Block):
    """A block that starts from a `TextInput`."""

    _takes = TextTensors

    def _text(self, inputs: Any) -> TextTensors:
        text = TextTensors.origin(inputs)
        if text is None:
            raise GraphError(f"{type(self).__name__} must be called on one TextInput.")
        return text

    def _embed(self, inputs: Any, tokens: int, width: int) -> KerasTensor:
        """Embed a text's words, or ids below `tokens`."""
        text = TextTensors.origin(inputs)
        return embed(text.ids(tokens) if text else self._only(inputs, 2, ids=True), tokens, width)


class TextToIntSequence(TextReader):
    """Numbers a text's words: 0 is padding, 1 is unknown, and the most frequent come next.

    Args:
        output_sequence_length: In words. Unset, enough for 99 texts in 100, and at most 512.
    """

    @_checks.strict
    def __init__(
        self,
        output_sequence_length: Int = None,
        max_tokens: Int = 20000,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            output_sequence_length=(output_sequence_length, int), max_tokens=(max_tokens, int)
        )
        self.output_sequence_length = output_sequence_length
        self.max_tokens = max_tokens

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        length = self._choose(hp, "output_sequence_length", [None])
        return self._text(inputs).ids(self._choose(hp, "max_tokens", [20000]), length)


class TextToNgramVector(TextReader):
    """Makes a TF-IDF vector of a text's runs of up to `ngrams` words. None means searched."""

    @_checks.strict
    def __init__(
        self, max_tokens: Int = 20000, ngrams: Int = None, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        check_arguments(max_tokens=(max_tokens, int), ngrams=(ngrams, int))
        self.max_tokens = max_tokens
        self.ngrams = ngrams

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        size = self._choose(hp, "max_tokens", [20000])
        return self._text(inputs).vector(size, self._choose(hp, "ngrams", [2, 1, 3], tiny=1))


class Embedding(TextReader):
    """A learned vector for each word of a text, or for each id below `max_features`. 0 is masked.

    Args:
        pretraining: Only None or "random": no word vectors are downloaded.
    """

    @_checks.strict
    def __init__(
        self,
        max_features: Int = 20001,
        embedding_dim: Int = None,
        dropout: Float = None,
        *,
        pretraining: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            max_features=(max_features, int),
            embedding_dim=(embedding_dim, int),
            dropout=(dropout, float),
        )
        check_pretraining(pretraining)
        self.max_features = max_features
        self.embedding_dim = embedding_dim
        self.dropout = dropout
        self.pretraining = pretraining

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        width = self._choose(hp, "embedding_dim", [32, 8, 64, 128], tiny=8, large=64, huge=128)
        x = self._embed(inputs, self._choose(hp, "max_features", [20001]), width)
        return drop(x, self._number(hp, "dropout", [0.25, 0.0, 0.5]))


def check_pretraining(pretraining: Any) -> None:
    if pretraining not in (None, "none", "random"):
        raise ValueError(
            f"pretraining={pretraining!r} is not offered: word vectors are learned from your "
            "texts, and none are downloaded. Leave it unset."
        )
