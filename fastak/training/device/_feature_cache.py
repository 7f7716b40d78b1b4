"""The outputs of frozen networks, computed once and shared by all trials and folds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak import _clock
from fastak.backend import BatchLimit, KernelManager, framework
from fastak.blocks import FrozenBackbone
from fastak.data import Dataset, StringColumn, allocate
from fastak.layers import single

# All are untuned.
_CPU_BATCH, _GPU_BATCH = 16, 128  # each batch is read back, so a GPU needs more rows to stay busy
_ZERO_SHOT_BATCHES = 4  # a forecaster's batch is this many times larger: its rows have few tokens
_TIMED_BATCHES = 3  # before the speed is trusted
_IDLE_BYTES = 16  # the cost of an empty text, in bytes


class OutOfTime(Exception):
    pass


@dataclass
class _Column:
    values: np.ndarray
    done: int = 0  # rows


class FeatureCache:
    """Computes and keeps the outputs of frozen backbones, for the rows that need them.

    Attributes:
        rate: The backbones' measured speed, in flops a second; 0 until that is known.
    """

    def __init__(self, dataset: Dataset, kernels: KernelManager) -> None:
        self._dataset, self._source, self._kernels = dataset, dataset.source, kernels
        self._columns: dict[str, _Column] = {}
        self._limit = BatchLimit(_GPU_BATCH if kernels.gpu else _CPU_BATCH)
        self.rate = 0.0

    @property
    def done(self) -> dict[str, int]:
        """The number of rows that have been computed, by the name of the frozen backbone."""
        return {name: column.done for name, column in self._columns.items()}

    def of(
        self,
        frozen: FrozenBackbone,
        deadline: float = math.inf,
        progress: Callable[[int, int], None] = lambda done, rows: None,
    ) -> np.ndarray:
        """Compute a backbone's output, carrying on from any earlier call.

        Raises `OutOfTime` as soon as the deadline is out of reach.
        """
        if frozen.name not in self._columns:
            shape = (len(self._source), *frozen.placeholder.shape[1:])
            self._columns[frozen.name] = _Column(allocate(shape, "float32", "The features"))
        column = self._columns[frozen.name]
        if column.done < rows_for(frozen, self._dataset):
            self._kernels.run(lambda: self._compute(frozen, deadline, progress), self._limit)
        return column.values

    def _compute(
        self, frozen: FrozenBackbone, deadline: float, progress: Callable[[int, int], None]
    ) -> None:
        column, size = self._columns[frozen.name], self._limit.size
        forward, rates = self._compile(frozen), []
        order, work = _longest_first(self._source.columns[frozen.column])
        if frozen.is_zero_shot:
            order, size = self._dataset.scored_rows, _ZERO_SHOT_BATCHES * size
        rows = len(order)
        while column.done < rows:
            some, start = order[column.done : column.done + size], _clock.now()
            batch = self._source.take(np.resize(some, min(size, rows)), *frozen.columns)
            column.values[some] = framework.to_host(forward(*batch.values()))[0][: len(some)]
            column.done += len(some)
            rates.append(work[some].mean() * size / max(_clock.now() - start, 1e-9))
            progress(column.done, rows)
            if len(rates) >= _TIMED_BATCHES:
                rate = float(np.median(rates[1:][-20:]))  # the first batch compiles
                self.rate, left = frozen.flops * rate, work[order[column.done :]].sum()
                if left and _clock.now() + left / rate > deadline:
                    raise OutOfTime

    def _compile(self, frozen: FrozenBackbone) -> Callable[..., list[Any]]:
        raws = [keras.Input(raw.shape[1:], dtype=raw.dtype) for raw in frozen.raws]
        model = keras.Model(single(raws), frozen.apply(*raws))

        def forward(*batch: Any) -> list[Any]:
            inputs = [ops.cast(x, raw.dtype) for x, raw in zip(batch, raws, strict=True)]
            return [model(single(inputs), training=False)]

        return framework.compile_call(forward, model.variables, self._kernels.prepare(model))


def rows_for(frozen: FrozenBackbone, dataset: Dataset) -> int:
    """Count the rows that a backbone has to be run on."""
    return len(dataset.scored_rows if frozen.is_zero_shot else dataset.source)


def _longest_first(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows by falling text length, to batch alike ones, and each row's relative cost."""
    work = (
        column.lengths + _IDLE_BYTES if isinstance(column, StringColumn) else np.ones(len(column))
    )
    return np.argsort(-work, kind="stable"), work / work.mean()
