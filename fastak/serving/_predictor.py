"""Runs a trained model on rows from the host."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fastak import _checks
from fastak.backend import BatchLimit, KernelManager, shield_from_floatx, tensorflow_serving
from fastak.data import ColumnData, Specs, StringColumn
from fastak.layers import TextEncoder
from fastak.serving._programs import LENGTHS, Programs
from fastak.serving._shifts import with_shifts
from fastak.serving._strings import with_strings

_MAX_NUMBERS = 1 << 22  # in one batch of inputs
_MAX_ENCODED_BYTES, _MAX_ENCODED_ROWS = 1 << 17, 64  # a byte takes about 10 kB inside an encoder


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
        self._built: tuple[Any, Programs] | None = None  # with the kernels' state at the time
        self._longest = _MAX_NUMBERS  # lowered when memory runs out
        self._lock = threading.RLock()  # so that threads build and compile one model between them

    @property
    def kernels_name(self) -> str:
        """The name of the kernels that the model really runs on."""
        if not self.kernels.gpu:
            return self.kernels.name

        def name() -> str:
            model, config = (programs := self._prepared()).model, programs.config
            return self.kernels.name_for(model, config) if _has_network(model) else "none"

        return self.kernels.run(name)

    def outputs(
        self,
        inputs: Sequence[ColumnData],
        batch_size: int | None = None,
        progress: Callable[[int, int], None] = lambda done, rows: None,
        *,
        many: bool = False,
    ) -> list[np.ndarray]:
        """Compute each head's probabilities or values. `many` says that more rows will follow."""
        _checks.integer("batch_size", batch_size)
        rows, done, batches = len(inputs[0]), 0, []
        numbers = sum(math.prod(x.shape[1:]) for x in inputs)
        room, order = _MAX_NUMBERS // numbers, None
        programs = self.kernels.run(self._prepared)
        transformers, many = programs.transformers, many or rows >= programs.many_rows
        room = min(room, _MAX_ENCODED_ROWS) if transformers else room
        texts = [x for x in inputs if isinstance(x, StringColumn)]  # an export checks on arrays
        if texts and TextEncoder in transformers:  # a batch costs what its longest text does
            room = min(room, _MAX_ENCODED_BYTES // sum(math.prod(x.shape[1:]) for x in texts))
            order = np.argsort(sum(x.lengths for x in texts), kind="stable")
        most = max(min(batch_size or room, room, self._longest), 1)
        limit = BatchLimit(programs.length_for(rows, most, many=many))

        def attempt() -> list[np.ndarray]:
            programs = self._prepared()
            length = limit.size = programs.length_for(limit.size, limit.size, many=many)
            some = slice(done, done + length) if order is None else order[done : done + length]
            batch, count = [x[some] for x in inputs], min(length, rows - done)
            if count < length:
                batch = [x[np.arange(length) % count] for x in batch]
            return [output[:count] for output in programs(batch, many=many)]

        while done < rows:
            size = limit.size
            batches.append(self.kernels.run(attempt, limit))
            self._longest = limit.size if limit.size < size else self._longest
            done += len(batches[-1][0])
            progress(done, rows)
        back = slice(None) if order is None else np.argsort(order)
        return [np.concatenate(head)[back] for head in zip(*batches, strict=True)]

    def export(self, strings: bool = False) -> keras.Model:
        """Build a separate model for the caller, on the kernels now in force."""
        if strings:
            tensorflow_serving("strings=True")

        def make() -> keras.Model:
            model = with_shifts(self.factory(), self.specs)
            return self.kernels.prepare_for_export(
                model, with_strings(model, self.specs) if strings else model
            )

        return shield_from_floatx(self.kernels.run(make))

    def new_model(self) -> keras.Model:
        """Build a new model on stock kernels, as it is saved."""
        return self.kernels.run(self.factory)

    def _prepared(self) -> Programs:
        """Return the model's programs on the kernels in force. Call this within `kernels.run`."""
        with self._lock:
            if self._built is None or self._built[0] != self.kernels.state:
                self._built = None
                model, kernels = self.factory(), self.kernels
                if kernels.gpu and not _has_network(model):
                    kernels = kernels.on_cpu()
                    model = kernels.run(self.factory)
                config = kernels.prepare(model, rows=LENGTHS[-1])
                is_table = all(spec.is_tabular for spec in self.specs.inputs)
                self._built = self.kernels.state, Programs(model, config, is_table=is_table)
            return self._built[1]


def _has_network(model: keras.Model) -> bool:
    """Check whether the model has a network. Trees and linear models are quicker on a CPU."""
    frozen = any(isinstance(layer, keras.Model) for layer in model.layers)
    return frozen or bool(model.trainable_weights)
