"""A text inside a graph, before a block has chosen how to encode it."""

from __future__ import annotations

import keras
from keras import KerasTensor, layers

from fastak.blocks.core._context import build_context
from fastak.blocks.core._structured import StructuredInput
from fastak.blocks.core._tensor_info import info_of
from fastak.data import TextStats
from fastak.layers import Characters, NGrams, TfIdf, TokenLookup, Words

MAX_TOKENS = 20_000  # the default of AutoKeras's text blocks
MAX_NETWORK_WORDS = 512  # Untuned. The most words that a network reads by default, for speed.
# Untuned. The most outputs for which contrast is tried. It scales the n-grams separately for each
# output, so the problem is large even with few rows.
_MAX_CONTRASTED = 10


class TextTensors(StructuredInput):
    def __init__(self, strings: KerasTensor, extent: TextStats) -> None:
        self.characters = Characters(extent.characters)(strings)
        self.strings, self.extent = strings, extent

    def ids(self, max_tokens: int, length: int | None = None) -> KerasTensor:
        """Return word ids below `max_tokens`, with 0 for padding and 1 for an unknown word."""
        size = max(min(max_tokens - 2, self.extent.vocabulary), 1)
        words = Words(length or min(self.extent.words, MAX_NETWORK_WORDS))(self.characters)
        ids = TokenLookup([size])(words)
        info_of(ids).tokens = size + 2
        return ids

    def vectors(self) -> KerasTensor:
        return embed(self.ids(MAX_TOKENS), MAX_TOKENS, 32)

    def grams(self, longest: int) -> KerasTensor:
        return NGrams(1, longest)(Words(self.extent.words)(self.characters))

    def bags(self, words: int = 2, characters: int = 5) -> dict[str, KerasTensor]:
        """Return hashes of the n-grams of up to `words` words and `characters` characters."""
        spelled = {"characters": NGrams(2, characters)(self.characters)} if characters > 1 else {}
        return {"words": self.grams(words), **spelled}

    def vector(self, max_tokens: int, longest: int) -> KerasTensor:
        size = min(max_tokens, self.extent.vocabulary * longest)
        return TfIdf(size)(TokenLookup([size])(self.grams(longest)))

    def _plain(self) -> KerasTensor:
        return self.ids(MAX_TOKENS)


def contrasts() -> list[bool]:
    """List the options for `Linear`'s `contrast`, the default first."""
    with build_context() as context:
        outputs = sum(spec.width for spec in context.targets)
    return [True, False] if outputs <= _MAX_CONTRASTED else [False]


def embed(ids: KerasTensor, tokens: int, width: int) -> KerasTensor:
    """Embed each id as a vector, and mask id 0."""
    start = keras.initializers.RandomNormal(stddev=0.1)
    rows = info_of(ids).tokens or tokens
    return layers.Embedding(rows, width, start, mask_zero=True)(ids)
