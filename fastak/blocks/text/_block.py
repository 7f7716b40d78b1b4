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
from fastak.blocks.pretrained._families import (
    FROZEN,
    TUNED,
    Pretrained,
    check_pretrained,
    offers_pretrained,
)
from fastak.blocks.text._pretrained import encode
from fastak.blocks.text._tensors import MAX_TOKENS, TextTensors, contrasts
from fastak.blocks.text._tokens import Embedding, TextReader, TextToNgramVector, check_pretraining
from fastak.blocks.text._transformer import Transformer
from fastak.layers import Linear, MaskedPooling

_FAMILIES = ("linear", "cnn", "rnn", "transformer")


class TextBlock(TextReader):
    """Everything between texts and a head.

    Args:
        max_tokens: The size of a network's vocabulary. Unset, at most 20,000.
        block_type: "linear", "pretrained", "fine_tuned", "cnn" (also spelled "vanilla"), "rnn" or
            "transformer"; None means searched. "linear" learns from the targets without gradients,
            so it needs the block to feed heads and nothing else. "ngram" is dense layers on a
            `TextToNgramVector`.
        pretraining: As in `Embedding`.
        pretrained: None tries pretrained encoders beside the rest, where the budget allows. True
            tries only those, and False none. A folder, or "owner/name" on the Hugging Face hub,
            gives the one encoder to use.
    """

    @_checks.strict
    def __init__(
        self,
        max_tokens: Int = None,
        *,
        block_type: Str = None,
        pretraining: str | None = None,
        pretrained: Pretrained = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        kinds = (*_FAMILIES, FROZEN, TUNED, "vanilla", "ngram")
        check_arguments(max_tokens=(max_tokens, int), block_type=(block_type, kinds))
        check_pretrained(pretrained)
        check_pretraining(pretraining)
        self.max_tokens = max_tokens
        self.block_type = block_type
        self.pretraining = pretraining
        self.pretrained = pretrained

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        text = self._text(inputs)
        family = self._family(hp, self._offered(hp, text), also=("vanilla", "ngram"))
        if family in (FROZEN, TUNED):
            with hp.name_scope(family):
                return encode(hp, text, family, self.pretrained)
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

    def _offered(self, hp: HyperParameters, text: TextTensors) -> list[str]:
        """List the families, in the order in which to try them."""
        new = (*_FAMILIES, "vanilla", "ngram")
        use = offers_pretrained(self, hp, new, has_cause=bool(text.extent.language))
        if use == "only":
            return [FROZEN, TUNED]
        with build_context() as context:
            linear = ["linear"] if context.targets else []
        return [*linear, *([FROZEN, TUNED] if use else []), *_FAMILIES[1:]]

    def _linear(self, hp: HyperParameters, text: TextTensors) -> LogitsBuilder:
        words = self._choose(hp, "word_ngrams", [2, 1, 3], tiny=1, deep=3)
        characters = self._choose(hp, "character_ngrams", [5, 0, 3, 4, 6], tiny=0, deep=0)
        contrast = self._choose(hp, "contrast", contrasts(), shallow=False)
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
