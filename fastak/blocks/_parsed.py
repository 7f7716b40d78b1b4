"""What a table or a text is inside a graph, before a block has chosen how to encode it.

Blocks that know these take them as they are. Any other block gets `tensor()`, and can hand that on
to one that does, which finds its way back with `origin`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
from keras import KerasTensor, layers

from fastak.data import TableSpec
from fastak.data._text import Extent
from fastak.layers._columns import CALENDAR, Calendar, GapFlags, Recentre, RobustScale
from fastak.layers._lookup import HashBytes, Lookup, TokenLookup
from fastak.layers._masking import MaskedPooling
from fastak.layers._networks import ColumnEmbedding
from fastak.layers._series import OneHot
from fastak.layers._tokens import Characters, NGrams, TfIdf, Words

MAX_TOKENS = 20_000
_MOST_FLAGS = 32
_MOST_STEPS = 512  # words that a network reads, unless it is told otherwise


class Parsed:
    def tensor(self) -> KerasTensor:
        found = self._plain()
        found._fastak_origin = self
        return found

    @classmethod
    def origin(cls, inputs: Any) -> Self | None:
        """What a block's one input stands for, if it is of this kind."""
        first, *others = keras.tree.flatten(inputs)
        found = getattr(first, "_fastak_origin", first)
        return found if isinstance(found, cls) and not others else None

    def _plain(self) -> KerasTensor:
        raise NotImplementedError


class Text(Parsed):
    def __init__(self, strings: KerasTensor, extent: Extent) -> None:
        self.characters = Characters(extent.characters)(strings)
        self.extent = extent

    def ids(self, max_tokens: int, length: int | None = None) -> KerasTensor:
        """Word ids below `max_tokens`, with 0 for padding and 1 for an unknown word."""
        size = max(min(max_tokens - 2, self.extent.vocabulary), 1)
        words = Words(length or min(self.extent.words, _MOST_STEPS))(self.characters)
        ids = TokenLookup([size])(words)
        ids._fastak_tokens = size + 2
        return ids

    def vectors(self) -> KerasTensor:
        return embed(self.ids(MAX_TOKENS), MAX_TOKENS, 32)

    def grams(self, longest: int) -> KerasTensor:
        return NGrams(1, longest)(Words(self.extent.words)(self.characters))

    def bags(self, words: int = 2, characters: int = 5) -> dict[str, KerasTensor]:
        """Hashes of runs of up to so many words and characters."""
        spelled = {"characters": NGrams(2, characters)(self.characters)} if characters > 1 else {}
        return {"words": self.grams(words), **spelled}

    def vector(self, max_tokens: int, longest: int) -> KerasTensor:
        size = min(max_tokens, self.extent.vocabulary * longest)
        return TfIdf(size)(TokenLookup([size])(self.grams(longest)))

    def _plain(self) -> KerasTensor:
        return self.ids(MAX_TOKENS)


@dataclass
class Table(Parsed):
    """
    Attributes:
        numbers: With NaN for gaps. Dates are among them, as their `CALENDAR`.
        gaps: The places in `numbers` that had gaps in training.
        ids: Of the categories, each column's up to its entry in `sizes`.
    """

    numbers: KerasTensor | None
    gaps: Sequence[int] = ()
    ids: KerasTensor | None = None
    sizes: Sequence[int] = ()
    texts: Sequence[Text] = ()

    @classmethod
    def of(cls, raw: Mapping[str, KerasTensor], spec: TableSpec) -> Table:
        numbers, gaps, place = [], [], 0
        for part, layer in (("numbers", None), ("wide_numbers", Recentre), ("dates", Calendar)):
            numbers += [layer()(raw[part]) if layer else raw[part]] if part in raw else []
            for column in spec.groups.get(part, ()):
                gaps += [place] * (column.name in spec.gaps)
                place += len(CALENDAR) if part == "dates" else 1
        ids = Lookup(spec.sizes)(HashBytes()(raw["categories"])) if spec.sizes else None
        strings = [x for part, x in raw.items() if part.startswith("text")]
        texts = [Text(*pair) for pair in zip(strings, spec.extents, strict=True)]
        return cls(side_by_side(numbers) if numbers else None, gaps, ids, spec.sizes, texts)

    def filled(self, scale: bool = True) -> list[KerasTensor]:
        """The numbers without gaps, and the flags of where those were, as far as there are any."""
        if self.numbers is None:
            return []
        flags = [GapFlags(self.gaps)(self.numbers)] if self.gaps else []
        return [RobustScale(scale)(self.numbers), *flags]

    def embedded(self, width: int = 8) -> list[KerasTensor]:
        """Learned vectors for the categories and the texts."""
        found = [] if self.ids is None else [ColumnEmbedding(self.sizes, width)(self.ids)]
        for text in self.texts:
            words = embed(text.ids(5000), 5000, 4 * width)
            found.append(MaskedPooling(maximum=True)(words, words._keras_mask))
        return found

    def per_step(self) -> KerasTensor:
        """For windows of rows, where flags are cheaper than embeddings, and need no training."""
        flags = (
            []
            if self.ids is None
            else [OneHot([min(n, _MOST_FLAGS) for n in self.sizes])(self.ids)]
        )
        return side_by_side([*self.filled(), *flags])

    def _plain(self) -> KerasTensor:
        return side_by_side([*self.filled(), *self.embedded()])


def embed(ids: KerasTensor, tokens: int, width: int) -> KerasTensor:
    """A vector a step, with 0 masked."""
    start = keras.initializers.RandomNormal(stddev=0.1)
    rows = getattr(ids, "_fastak_tokens", tokens)
    return layers.Embedding(rows, width, start, mask_zero=True)(ids)


def side_by_side(tensors: Sequence[KerasTensor]) -> KerasTensor:
    return tensors[0] if len(tensors) == 1 else layers.Concatenate()(list(tensors))
