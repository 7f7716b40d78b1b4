"""Reads a tf.data.Dataset, a PyDataset, a DataLoader or a generator once, into arrays."""

from __future__ import annotations

import io
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._buffer import ArrayBuffer

# Untuned. A stream of unknown length is taken to be endless past any of these limits, which weigh
# refusing a long stream against hanging on an endless one.
MAX_ITEMS, MAX_BYTES, MAX_SECONDS = 200_000, 4_000_000_000, 300.0
_ENDLESS = -1  # as tf.data spells it

Ranks = tuple[int, ...]  # the ranks that one row of an input may have; empty if any will do


@dataclass(frozen=True)
class Stream:
    """A source of batches or single rows, and the limits on reading it.

    Attributes:
        items: The dataset, loader or generator.
        argument: What messages call `steps`.
        steps: The most batches to read.
        batch_size: How many rows count as a batch, where they come one by one.
        seconds: How long to read a stream of unknown length before calling it endless.
    """

    items: Any
    argument: str = "steps"
    steps: int | None = None
    batch_size: int | None = None
    seconds: float = MAX_SECONDS

    @property
    def length(self) -> int | None:
        """The number of items, if the stream tells it; negative if it is endless."""
        return _length(self.items)

    def read(self, name: str, ranks: Sequence[Ranks], labelled: bool) -> tuple[Any, Any, Any]:
        """Read `x`, and if `labelled` also `y` and any weights. `ranks` has an entry per input."""
        length, start = self.length, time.monotonic()
        if length == _ENDLESS and self.steps is None:
            raise ValueError(f"{name} is endless. Pass {self.argument}= to say how much to read.")
        items = _iterate(self.items)
        first = next(items, None)
        if first is None:
            raise ValueError(f"{name} gave no rows. A generator can be read only once.")
        form = _fields(first, ranks, labelled, name)
        batched = _is_batched(self.items, form, ranks[0])
        max_items = self.steps and self.steps * (1 if batched else self.batch_size or 32)
        buffers = [ArrayBuffer(name) for _ in _leaves(form)]
        for count, item in enumerate(
            itertools.islice(itertools.chain([first], items), max_items), 1
        ):
            leaves = _leaves(_fields(item, ranks, labelled, name), form)
            if len(leaves) != len(buffers):
                raise ValueError(f"Item {count} of {name} does not have the parts of its first.")
            for buffer, leaf in zip(buffers, leaves, strict=True):
                buffer.add(leaf if batched else leaf[None])
            if len({buffer.rows for buffer in buffers}) > 1:
                raise ValueError(f"The parts of item {count} of {name} differ in their length.")
            if length is None and max_items is None:
                self._check(name, count, sum(s.bytes for s in buffers), time.monotonic() - start)
        x, y, weights = (*_filled(form, (buffer.array() for buffer in buffers)), None, None)[:3]
        return x, y, weights

    def _check(self, name: str, items: int, size: int, seconds: float) -> None:
        if items > MAX_ITEMS or size > MAX_BYTES or seconds > self.seconds:
            raise ValueError(
                f"{name} has not ended after {items:,} items, {size / 1e9:.1f} GB and "
                f"{seconds:.0f} s, so it may be endless. A stream of unknown length is read for at "
                f"most {MAX_ITEMS:,} items, {MAX_BYTES / 1e9:g} GB or {self.seconds:g} s. Pass "
                f"{self.argument}= to say how many batches to read at most."
            )


def as_stream(data: Any, argument: str = "steps", steps: int | None = None, **how: Any) -> Any:
    """Wrap a dataset, loader or generator in a `Stream`. Return other data as it is."""
    _checks.integer(argument, steps)
    if isinstance(data, Stream):
        return replace(data, **how)
    kinds = {kind.__name__ for kind in type(data).__mro__}  # by name, so no library is imported
    is_iterator = isinstance(data, Iterator) and not isinstance(data, io.IOBase)  # not a file
    if is_iterator or kinds & {"DatasetV2", "PyDataset", "DataLoader"}:
        return Stream(data, argument, steps, **how)
    if steps is not None:
        raise ValueError(
            f"{argument} says how much of a dataset or generator to read, but that data is of type "
            f"{type(data).__name__}. Leave it unset, and pass only the rows to use."
        )
    return data


def _length(items: Any) -> int | None:
    if hasattr(items, "cardinality"):
        found = int(items.cardinality())
        return found if found >= _ENDLESS else None
    if isinstance(items, keras.utils.PyDataset):
        return _ENDLESS if items.num_batches is None else items.num_batches
    try:
        return len(items)
    except TypeError:
        return None


def _iterate(items: Any) -> Iterator[Any]:
    if isinstance(items, keras.utils.PyDataset):
        items.on_epoch_begin()
        count = items.num_batches
        return (items[i] for i in (itertools.count() if count is None else range(count)))
    return items.as_numpy_iterator() if hasattr(items, "as_numpy_iterator") else iter(items)


def _fields(item: Any, ranks: Sequence[Ranks], labelled: bool, name: str) -> tuple[Any, ...]:
    """Return an item as `(x,)`, `(x, y)` or `(x, y, weights)`."""
    several = isinstance(item, tuple) or (isinstance(item, list) and _are_parts(item))
    if labelled:
        if isinstance(item, tuple | list) and len(item) in (2, 3):
            return tuple(item)
        raise ValueError(
            f"{name} must give (x, y) or (x, y, sample_weight), since no y came with it, but gives "
            f"a {type(item).__name__}" + (f" of {len(item)}." if several else ".")
        )
    if len(ranks) > 1:
        several = several and isinstance(item[0], tuple | list)
    elif several and 0 not in ranks[0]:  # it may be one row's numbers
        several = isinstance(item[0], Mapping | tuple | list) or np.ndim(item[0]) > 0
    return (item[0] if several else item,)


def _are_parts(items: list[Any]) -> bool:
    """Check whether a list holds several arrays, and not the rows or numbers of one array."""
    shapes = [getattr(item, "shape", None) for item in items]
    return all(shapes) and (len(set(shapes)) > 1 or hasattr(items[0], "detach"))


def _children(part: Any, like: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(like, Mapping):
        return [(part[key], like[key]) for key in like if key in part]
    if isinstance(like, tuple) or (isinstance(like, list) and like and _are_parts(like)):
        return list(zip(part, itertools.cycle(like)))
    return None


def _leaves(part: Any, like: Any = None) -> list[np.ndarray]:
    """List the arrays in `part`, which is nested as `like` is."""
    like = part if like is None else like
    if isinstance(like, pd.DataFrame):
        return [part[column].to_numpy() for column in like.columns if column in part]
    if (children := _children(part, like)) is not None:
        return [leaf for child in children for leaf in _leaves(*child)]
    part = part.detach().cpu() if hasattr(part, "detach") else part
    array = np.asarray(part)
    return [np.asarray(part, object) if array.dtype.kind in "US" else array]


def _filled(like: Any, arrays: Iterator[np.ndarray]) -> Any:
    if isinstance(like, pd.DataFrame):
        return pd.DataFrame({column: next(arrays) for column in like.columns})
    if (children := _children(like, like)) is None:
        return next(arrays)
    found = [_filled(child, arrays) for _, child in children]
    return dict(zip(like, found, strict=True)) if isinstance(like, Mapping) else found


def _is_batched(items: Iterable[Any], form: tuple[Any, ...], ranks: Ranks) -> bool:
    leaves = _leaves(form)
    if any(leaf.ndim == 0 for leaf in leaves) or len({len(leaf) for leaf in leaves}) > 1:
        return False
    if isinstance(items, keras.utils.PyDataset) or isinstance(form[0], pd.DataFrame):
        return True
    if isinstance(form[0], Mapping) and ranks == (1,):  # a table's columns
        return True
    rank = leaves[0].ndim
    if ranks and (rank in ranks) != (rank - 1 in ranks):
        return rank not in ranks
    if ranks == (2, 3):  # a batch of grey images, or one in colour
        return leaves[0].shape[-1] > 4
    if rank > 1 or len(form) == 1:
        return rank > 1
    y = leaves[-1]  # as long as x: a batch of single numbers, unless it is one one-hot row
    return not (y.dtype != object and np.count_nonzero(y) == y.sum() == 1)
