"""Few-shot episodes, drawn as indices: nothing is built or buffered for a class.

An episode draws a source by its weight, then the ways and shots, then that many classes, and then
their images. Classes and images are drawn uniformly and without repeats. Classes with too few
images are left out, with a warning.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from fastak import _checks
from fastak.data.episodes._sources import Classes, source_of

Count = int | tuple[int, int]


class Episode(NamedTuple):
    """Support and query rows, class by class. `y` counts from 0, and `class_ids` are the labels."""

    support_x: np.ndarray
    support_y: np.ndarray
    support_class_ids: np.ndarray
    query_x: np.ndarray
    query_y: np.ndarray
    query_class_ids: np.ndarray


class Episodes(Iterator[tuple[Episode, int]]):
    """An endless iterator of `(episode, source_id)`, the id being the source's place in `sources`.

    Args:
        sources: One source or a list of sources. A source is a folder of class folders, or `(x,
            y)`, where `x` is an array or a list of paths.
        ways: The number of classes in an episode, or `(low, high)` to draw it for each episode.
        shots: The number of support images of each class, or `(low, high)` to draw it.
        queries: The number of query images of each class. No query image is in the support.
        weights: How often each source is drawn, relative to the others. Unset, equally often.
        image_size: A side or `(height, width)` to crop and resize to. Unset, arrays stay as they
            are, and files get a size that suits the first files read.
        classes: For each source, the labels to use, or None for all.
    """

    @_checks.strict
    def __init__(
        self,
        sources: Any,
        ways: Count = 5,
        shots: Count = 1,
        queries: int = 15,
        weights: Sequence[float] | None = None,
        image_size: int | tuple[int, int] | None = None,
        classes: Any = None,
        seed: int | None = None,
    ) -> None:
        self._ways, self._shots = _bounds("ways", ways), _bounds("shots", shots)
        self._queries = _bounds("queries", (queries, queries), least=0)[0]
        _checks.integer("seed", seed, minimum=0)
        listed = [sources] if _is_source(sources) else list(sources)
        if not listed:
            raise ValueError("sources is empty. Pass a list of (x, y) pairs or folders.")
        self._shares = _cumulative(weights, len(listed))
        frame = None if image_size is None else _checks.size("image_size", image_size)
        needed, self._sources = self._shots[1] + self._queries, list[Classes]()
        for number, wanted in enumerate(_for_each(classes, len(listed))):
            name = f"sources[{number}]"
            found = source_of(listed[number], name, frame).classes(wanted, needed)
            if len(found.labels) < self._ways[0]:
                raise ValueError(
                    f"{name} has {len(found.labels)} classes with the {needed} images that shots "
                    f"and queries take, but ways needs {self._ways[0]}. Lower one of the three."
                )
            self._sources.append(found)
        self._seed = np.random.SeedSequence(seed).entropy
        self._drawn = 0

    def __next__(self) -> tuple[Episode, int]:
        return self.take(1)[0]

    def take(self, n: int) -> Sequence[tuple[Episode, int]]:
        """Return the next `n` episodes. Each episode is read only when it is accessed."""
        _checks.integer("n", n, minimum=0)
        self._drawn += n
        return _Taken(self, range(self._drawn - n, self._drawn))

    def _episode(self, number: int) -> tuple[Episode, int]:
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(number,)))
        source_id = int(self._shares.searchsorted(rng.random(), "right"))
        source = self._sources[source_id]
        ways = rng.integers(self._ways[0], min(self._ways[1], len(source.labels)), endpoint=True)
        shots = int(rng.integers(*self._shots, endpoint=True))
        chosen = rng.choice(len(source.labels), ways, replace=False)
        rows = np.stack([source.draw(one, shots + self._queries, rng) for one in chosen])
        parts = []
        for half in (rows[:, :shots], rows[:, shots:]):
            y = np.arange(ways).repeat(half.shape[1])
            parts += [source.images.read(half.reshape(-1)), y, source.labels[chosen[y]]]
        return Episode(*parts), source_id


class _Taken(Sequence[tuple[Episode, int]]):
    def __init__(self, episodes: Episodes, numbers: range) -> None:
        self._episodes, self._numbers = episodes, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> tuple[Episode, int]: ...

    @overload
    def __getitem__(self, index: slice) -> _Taken: ...

    def __getitem__(self, index: int | slice) -> tuple[Episode, int] | _Taken:
        if isinstance(index, slice):
            return _Taken(self._episodes, self._numbers[index])
        return self._episodes._episode(self._numbers[index])


def _is_source(given: Any) -> bool:
    """Check whether `given` is one source, as a pair of arrays is and a pair of folders is not."""
    if isinstance(given, str | os.PathLike):
        return True
    if not isinstance(given, list | tuple):
        raise TypeError(f"sources must be a list of (x, y) pairs or folders, not {type(given)}.")
    return isinstance(given, tuple) and any(
        not isinstance(part, str | os.PathLike | tuple) for part in given
    )


def _bounds(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    for bound in pair:
        _checks.integer(name, bound, minimum=least)
    if len(pair) != 2 or None in pair or pair[0] > pair[1]:
        raise ValueError(f"{name} must be a number or a rising (low, high), but is {value!r}.")
    return int(pair[0]), int(pair[1])


def _cumulative(weights: Any, count: int) -> np.ndarray:
    shares = np.ones(count) if weights is None else np.asarray(weights, "float64")
    if shares.shape != (count,) or not (np.isfinite(shares) & (shares >= 0)).all():
        raise ValueError(f"weights must be {count} numbers of 0 or more, but is {weights!r}.")
    if not shares.any():
        raise ValueError("weights are all 0, so no source could be drawn.")
    total = shares.cumsum()
    return total / total[-1]


def _for_each(classes: Any, count: int) -> list[Any]:
    """Return the labels to use from each source. A single list applies to all sources."""
    if classes is None or not any(c is None or np.ndim(c) or isinstance(c, set) for c in classes):
        return [classes] * count
    if len(classes) != count:
        raise ValueError(
            f"classes must have a list of labels for each of the {count} sources, but has "
            f"{len(classes)}."
        )
    return list(classes)
