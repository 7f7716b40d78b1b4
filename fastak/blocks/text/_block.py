"""The block that searches whole text models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.basic._dense import DenseBlock
from fastak.blocks.basic._rnn import RNNBlock
from fastak.blocks.core._block import check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST, Int, Str, drop, mask_of, unmasked
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.text._tensors import MAX_TOKENS, TextTensors
from fastak.blocks.text._tokens import Embedding, TextReader, TextToNgramVector, check_pretraining
from fastak.blocks.text._transformer import Transformer
from fastak.layers import Linear, MaskedPooling

_FAMILIES = ("linear", "cnn", "rnn", "transformer")


class TextBlock(TextReader):
    """Everything between texts and a head.

    Args:
        max_tokens: The size of a network's vocabulary. Unset, at most 20,000.
        block_type: "linear", "cnn" (also spelled "vanilla"), "rnn" or "transformer"; None means
            searched. "linear" learns from the targets without gradients, so it needs the block to
            feed heads and nothing else. "ngram" is dense layers on a `TextToNgramVector`.
        pretraining: As in `Embedding`.
    """

    @_checks.strict
    def __init__(
        self,
        max_tokens: Int = None,
        *,
        block_type: Str = None,
        pretraining: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            max_tokens=(max_tokens, int), block_type=(block_type, (*_FAMILIES, "vanilla", "ngram"))
        )
        check_pretraining(pretraining)
        self.max_tokens = max_tokens
        self.block_type = block_type
        self.pretraining = pretraining

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        text = self._text(inputs)
        with build_context() as context:
            families = _FAMILIES if context.targets else _FAMILIES[1:]
        family = self._family(hp, families, also=("vanilla", "ngram"))
        if family == "linear":
            with hp.name_scope(family):
                return self._linear(hp, text)
        tokens = self._choose(hp, "max_tokens", [MAX_TOKENS])
        if family == "ngram":
            return DenseBlock().build(hp, [TextToNgramVector(tokens).build(hp, [text])])
        if family == "transformer":
            x = Transformer(tokens).build(hp, [text])
            return MaskedPooling(maximum=False)(x, mask_of(x))
        x = Embedding(tokens).build(hp, [text])
        present = mask_of(x)
        if family == "rnn":
            x = RNNBlock(return_sequences=True).build(hp, [x])
        else:
            with hp.name_scope("cnn"):
                x = self._convolve(hp, unmasked(x))
        return drop(MaskedPooling(maximum=True)(x, present), 0.25)

    def _linear(self, hp: HyperParameters, text: TextTensors) -> LogitsBuilder:
        words = self._choose(hp, "word_ngrams", [2, 1, 3], tiny=1, deep=3)
        characters = self._choose(hp, "character_ngrams", [5, 0, 3, 4, 6], tiny=0, deep=0)
        contrast = self._choose(hp, "contrast", [True, False], shallow=False)
        bags = text.bags(words, characters)
        return LogitsBuilder(lambda units, task: Linear(units, task, contrast=contrast)(bags))

    def _convolve(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        filters = self._choose(
            hp, "filters", [64, 16, 128, 256], tiny=16, medium=128, large=128, huge=256
        )
        size = self._choose(hp, "kernel_size", [3, 5])
        for index in range(self._choose(hp, "num_layers", [1, 2, 3], large=2, huge=2)):
            settings = {"padding": "same", "dilation_rate": 2**index, "activation": "relu"}
            x = layers.Conv1D(filters, size, **settings, **LAST)(x)
        return x
