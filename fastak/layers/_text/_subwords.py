"""The tokenisers of pretrained text encoders, as integer arithmetic on UTF-8 bytes.

Their control flow does not depend on the text, so they compile, and export to every format. They
find the piece that would start at every character, and then follow those pieces from the first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import INT, Layer, Shape, integers, register
from fastak.layers._tabular._lookup import bisect, find
from fastak.layers._text._tokens import code_points, collect, count_marks

PADDING = -1  # in place of an id
_WORD_START = 0x2581  # what SentencePiece writes for the space before a word
_SPACE = 0x20
_MAX_WORD = 100  # characters; WordPiece treats a longer word as unknown
_MAX_RUN = 32  # pieces in a row that `Unigram` weighs against each other
_IMPOSSIBLE = -(1 << 29)  # a score so low that it is never chosen, yet two add up within int32


class _Subwords(Layer):
    """The ids of a text's first `length` pieces, and then `PADDING`.

    Its weights are these tables:

    - `changed` and `changes`: the sorted code points that normalising changes, and a row of what
      each becomes, padded with zeros.
    - `symbols`, `children` and `pieces`: the vocabulary as a trie. For each node, the code point
      that leads to it, where its sorted children begin, and the id of the piece that ends there.

    Args:
        characters: The number of a text's characters that are read.
        unknown: The id of what the vocabulary cannot spell.
        fan_outs: For each level of the trie, the most children of a node.
        shapes: The shapes of the weights, by name.
    """

    _growth: ClassVar[int]  # the factor by which normalising may lengthen a text
    avoids_xla = True

    def __init__(
        self,
        characters: int,
        length: int,
        unknown: int,
        fan_outs: Sequence[int],
        shapes: Mapping[str, Sequence[int]],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.characters = characters
        self.length = length
        self.unknown = unknown
        self.fan_outs = tuple(fan_outs)
        self.shapes = shapes
        self.supports_jit = not framework.RUNS_WITHOUT_XLA  # its many small steps compile slowly

    def build(self, input_shape: Shape) -> None:
        for name in sorted(self.shapes):
            weight = self.add_weight(
                tuple(self.shapes[name]), "zeros", INT, trainable=False, name=name
            )
            setattr(self, name, weight)

    def compute_output_spec(self, strings: Any) -> Any:
        return keras.KerasTensor((strings.shape[0], self.length), "int32")

    @framework.integer_arithmetic
    def call(self, strings: Any) -> Any:
        ids = self._split(self._normalised(code_points(strings, self.characters)))
        return collect(ids - PADDING, count_marks(ids >= 0), self.length) + PADDING

    def _split(self, points: Any) -> Any:
        """Return the pieces' ids in order, with `PADDING` anywhere between them."""
        raise NotImplementedError

    def _normalised(self, points: Any) -> Any:
        place, changed = find(integers(self.changed), points, 0, self.changed.shape[0])
        most = self.changes.shape[1]
        same = ops.pad(points[..., None], ((0, 0), (0, 0), (0, most - 1)))
        spelled = ops.where(changed[..., None], _at(self.changes, place), same)
        spelled = ops.reshape(spelled, (-1, self.characters * most))
        return collect(spelled, count_marks(spelled > 0), self.characters * self._growth)

    def _matches(self, points: Any, starts: Any, root: Any) -> list[Any]:
        """Return, for each length from 1, the piece that starts at each character or `PADDING`.

        No piece reaches into the next word. Words begin at `starts`.
        """
        symbols, children, pieces = map(integers, (self.symbols, self.children, self.pieces))
        node, found, inner = root, [], ops.where(starts, 0, points)
        alive = points > 0
        for level, fan_out in enumerate(self.fan_outs):
            wanted = _ahead(inner, level) if level else points
            place, end = framework.gather(children, node), framework.gather(children, node + 1)
            node, there = bisect(symbols, wanted, ops.minimum(place, end - 1), end - 1, fan_out - 1)
            alive = alive & (place < end) & there
            found.append(ops.where(alive, framework.gather(pieces, node), PADDING))
        return found


@register
class WordPiece(_Subwords):
    """BERT's tokeniser, which takes the longest piece that fits, from the start of each word.

    The trie's first root is for the starts of words, and its second for the rest. `loners` has the
    sorted bounds of the ranges of characters that are words by themselves, after a 0.
    """

    _growth = 3  # a Hangul syllable becomes its three letters

    def _split(self, points: Any) -> Any:
        places = _places(points)
        bound, _ = find(integers(self.loners), points, 0, self.loners.shape[0])
        alone = ops.equal(bound % 2, 1) | (points <= _SPACE)
        starts = alone | _behind(alone) | ops.equal(places, 0)
        ids, sizes = ops.zeros_like(points) + PADDING, ops.ones_like(points)
        for size, piece in enumerate(self._matches(points, starts, ops.where(starts, 0, 1)), 1):
            ids, sizes = ops.where(piece >= 0, piece, ids), ops.where(piece >= 0, size, sizes)

        # One piece that cannot be spelled makes its whole word unknown.
        word = count_marks(starts)
        word_sizes = _along(collect(ops.ones_like(points), word, points.shape[1]), word)
        after = ops.minimum(places + sizes, points.shape[1] - 1)
        after = ops.where(ops.equal(_along(word, after), word), after, places)
        fails = ops.cast((ids < 0) | (word_sizes > _MAX_WORD), "int32")
        for _ in range(_MAX_WORD.bit_length()):
            fails, after = ops.maximum(fails, _along(fails, after)), _along(after, after)
        ids, sizes = (
            ops.where(fails > 0, self.unknown, ids),
            ops.where(fails > 0, word_sizes, sizes),
        )
        return _followed(ops.where(points > _SPACE, ids, PADDING), sizes)


@register
class Unigram(_Subwords):
    """SentencePiece's tokeniser, which takes the split whose pieces' `scores` add up to the most.

    That is exact unless over 32 pieces in a row each overlap another that could have been taken.
    """

    _growth = 2

    def _split(self, points: Any) -> Any:
        points = ops.pad(points, ((0, 0), (1, 0)), constant_values=_SPACE)
        starts = points <= _SPACE
        opens = ops.equal(points, _SPACE) & (_ahead(points, 1) > _SPACE)
        points = ops.where(opens, _WORD_START, ops.where(starts, 0, points))
        matches = self._matches(points, starts, ops.zeros_like(points))
        matches[0] = ops.where(matches[0] >= 0, matches[0], self.unknown)
        pieces = ops.stack(matches, axis=2)
        scores = ops.where(pieces >= 0, _at(self.scores, ops.maximum(pieces, 0)), _IMPOSSIBLE)
        choice = _best_sizes(scores, _are_spanned(matches))
        chosen = ops.equal(choice[..., None], ops.arange(len(matches), dtype="int32"))
        ids = ops.where(points > 0, ops.sum(ops.where(chosen, pieces, 0), axis=2), PADDING)
        ids = _followed(ids, choice + 1)
        unknown = ops.equal(ids, self.unknown)
        return ops.where(unknown & _behind(unknown), PADDING, ids)


def _are_spanned(matches: Sequence[Any]) -> Any:
    """Check whether each character is inside a piece that starts before it."""
    reaching = spanned = matches[-1] < PADDING
    for distance in reversed(range(1, len(matches))):
        reaching = reaching | (matches[distance] >= 0)
        spanned = _behind(spanned | reaching)
    return spanned


def _best_sizes(scores: Any, spanned: Any) -> Any:
    """Find for each character the size, less 1, of the first piece of the best split from there.

    Every split breaks before a character that is not `spanned`, so the sums start afresh there.
    Each round lets the sums look one piece further.
    """
    _, length, sizes = scores.shape
    ends = np.minimum(np.arange(length)[:, None] + np.arange(1, sizes + 1), length - 1)
    scores, spanned, ends = ops.transpose(scores, (1, 2, 0)), ops.transpose(spanned), integers(ends)

    def totals(best: Any) -> Any:
        return scores + framework.gather(best, ends)

    def further(best: Any, _: Any) -> Any:
        return ops.where(spanned, ops.max(totals(best), axis=1), 0)

    # With the rounds unrolled, XLA on a CPU does not get through them in minutes.
    rounds = {"round": integers(np.arange(1, _MAX_RUN))}
    best = framework.in_turn(further, ops.cast(spanned, "int32") * (_IMPOSSIBLE // 2), rounds)
    return ops.transpose(ops.argmax(totals(best), axis=1))


def _followed(ids: Any, sizes: Any) -> Any:
    """Collect the ids met by starting at the first character and stepping by each piece's size."""
    length = ids.shape[1]
    after = ops.minimum(_places(ids) + sizes, length)
    after = ops.pad(after, ((0, 0), (0, 1)), constant_values=length)
    met = ops.zeros_like(ids[:, :1])
    while met.shape[1] < length:  # `after` goes as many pieces on as have been met
        met, after = ops.concatenate([met, _along(after, met)], axis=1), _along(after, after)
    return _along(ops.pad(ids, ((0, 0), (0, 1)), constant_values=PADDING), met[:, :length])


def _places(x: Any) -> Any:
    return ops.arange(x.shape[1], dtype="int32")[None]


def _ahead(x: Any, distance: int) -> Any:
    return ops.pad(x, ((0, 0), (0, distance)))[:, distance:]


def _behind(flags: Any) -> Any:
    return ops.concatenate([flags[:, :1] & ~flags[:, :1], flags[:, :-1]], axis=1)


def _along(x: Any, places: Any) -> Any:
    """Gather each row's values at that row's places."""
    first = ops.arange(ops.shape(x)[0], dtype="int32")[:, None] * x.shape[1]
    return framework.gather(ops.reshape(x, (-1,)), places + first)


def _at(table: Any, places: Any) -> Any:
    return ops.cast(framework.gather(ops.convert_to_tensor(table), places), "int32")
