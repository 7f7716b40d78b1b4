"""Runs a trained model on rows from the host."""

from __future__ import annotations

import dataclasses
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fastak import _checks
from fastak.backend import (
    BatchLimit,
    ExecutionConfig,
    KernelManager,
    framework,
    shield_from_floatx,
    sublayers,
    tensorflow_serving,
)
from fastak.data import ColumnData, Specs, StringColumn
from fastak.layers import PretrainedTransformer, TextEncoder, single
from fastak.serving._shifts import with_shifts
from fastak.serving._strings import with_strings

# Batches are padded to one of these lengths, so that there are this few compilations.
_LENGTHS = (1, 8, 64, 512)
_MAX_NUMBERS = 1 << 22  # in one batch of inputs
_MAX_ENCODED_BYTES, _MAX_ENCODED_ROWS = 1 << 17, 64  # a byte takes about 10 kB inside an encoder
_ROWS_FOR_XLA = 100_000  # on fewer, its seconds of compiling are not won back; a judgement


class Predictor:
    """Runs a model in padded batches. `factory` builds it afresh, and is first called on use.

    Old pickles call this constructor, so it keeps its place and its arguments.
    """

    def __init__(
        self, specs: Specs, factory: Callable[[], keras.Model], kernels: KernelManager
    ) -> None:
        self.specs = specs
        self.factory = factory
        self.kernels = kernels
        # The kernels' state, and the model and the config that were prepared under it.
        self._built: tuple[Any, keras.Model, ExecutionConfig] | None = None
        self._functions: dict[ExecutionConfig, Callable[..., list[Any]]] = {}
        self._longest = _LENGTHS[-1]  # lowered when memory runs out
        self._lock = threading.RLock()  # so that threads build and compile one model between them

    @property
    def kernels_name(self) -> str:
        """What the model really runs on."""
        if not self.kernels.gpu:
            return self.kernels.name

        def name() -> str:
            model, config = self._prepared()
            return self.kernels.name_for(model, config) if _has_network(model) else "none"

        return self.kernels.run(name)

    def outputs(
        self,
        inputs: Sequence[ColumnData],
        batch_size: int | None = None,
        progress: Callable[[int, int], None] = lambda done, rows: None,
    ) -> list[np.ndarray]:
        """Probabilities or values, one array a head, for encoded `inputs`."""
        _checks.integer("batch_size", batch_size)
        rows, done, batches = len(inputs[0]), 0, []
        numbers = sum(math.prod(x.shape[1:]) for x in inputs)
        room, order = _MAX_NUMBERS // numbers, None
        transformers = self.kernels.run(self._transformers)
        room = min(room, _MAX_ENCODED_ROWS) if transformers else room
        texts = [x for x in inputs if isinstance(x, StringColumn)]  # an export checks on arrays
        if texts and TextEncoder in transformers:  # whose batch costs what its longest text does
            room = min(room, _MAX_ENCODED_BYTES // sum(math.prod(x.shape[1:]) for x in texts))
            order = np.argsort(sum(x.lengths for x in texts), kind="stable")
        most = _length_within(min(batch_size or rows * 8, room, self._longest))
        limit = BatchLimit(min(next((n for n in _LENGTHS if n >= rows), most), most))

        def attempt() -> list[np.ndarray]:
            length = limit.size = _length_within(limit.size)
            some = slice(done, done + length) if order is None else order[done : done + length]
            return self._batch([x[some] for x in inputs], length, many=rows >= _ROWS_FOR_XLA)

        while done < rows:
            size = limit.size
            batches.append(self.kernels.run(attempt, limit))
            self._longest = limit.size if limit.size < size else self._longest
            done += len(batches[-1][0])
            progress(done, rows)
        back = slice(None) if order is None else np.argsort(order)
        return [np.concatenate(head)[back] for head in zip(*batches, strict=True)]

    def export(self, strings: bool = False) -> keras.Model:
        """A model of the caller's own, on the kernels now in force."""
        if strings:
            tensorflow_serving("strings=True")

        def make() -> keras.Model:
            model = with_shifts(self.factory(), self.specs)
            return self.kernels.prepare_for_export(
                model, with_strings(model, self.specs) if strings else model
            )

        return shield_from_floatx(self.kernels.run(make))

    def new_model(self) -> keras.Model:
        """A new model on stock kernels, as it is saved."""
        return self.kernels.run(self.factory)

    def _transformers(self) -> set[type]:
        inside = sublayers(self._prepared()[0])
        return {type(layer) for layer in inside if isinstance(layer, PretrainedTransformer)}

    def _batch(self, inputs: list[np.ndarray], length: int, many: bool) -> list[np.ndarray]:
        rows = len(inputs[0])
        if rows < length:
            inputs = [x[np.arange(length) % rows] for x in inputs]
        with self._lock:
            function = self._function(many)
        return [output[:rows] for output in framework.to_host(function(*inputs))]

    def _prepared(self) -> tuple[keras.Model, ExecutionConfig]:
        """The model on the kernels in force, and how to run it. Call this within `kernels.run`."""
        with self._lock:
            if self._built is None or self._built[0] != self.kernels.state:
                self._built, self._functions = None, {}
                model, kernels = self.factory(), self.kernels
                if kernels.gpu and not _has_network(model):
                    kernels = kernels.on_cpu()
                    model = kernels.run(self.factory)
                self._built = self.kernels.state, model, kernels.prepare(model, rows=_LENGTHS[-1])
            return self._built[1:]

    def _function(self, many: bool) -> Callable[..., list[Any]]:
        model, config = self._prepared()
        if framework.RUNS_WITHOUT_XLA and not many:
            config = dataclasses.replace(config, xla=False, fuse=False)

        def forward(*inputs: Any) -> list[Any]:
            return keras.tree.flatten(model(single(inputs), training=False))

        if config not in self._functions:
            self._functions[config] = framework.compile_call(forward, model.variables, config)
        return self._functions[config]


def _length_within(rows: int) -> int:
    return max(n for n in _LENGTHS if n <= max(rows, 1))


def _has_network(model: keras.Model) -> bool:
    """Whether the model is more than trees or a linear one, which are quicker on a CPU."""
    frozen = any(isinstance(layer, keras.Model) for layer in model.layers)
    return frozen or bool(model.trainable_weights)
