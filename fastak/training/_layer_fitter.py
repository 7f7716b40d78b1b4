"""Weights that are learned from the training rows without gradients."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak import _clock
from fastak.backend import ExecutionConfig, framework, keras_internals, trim_heap, without_spinning
from fastak.blocks import Candidate
from fastak.data import Dataset, Fold, Source, labelled, targets_of
from fastak.layers import FitData

# Untuned. Statistics come from a sample of this many values, which is precise enough. A layer that
# needs more, such as a vocabulary, gives its number of rows in `adapt_rows`.
_SAMPLE, _LARGEST_SAMPLE = 1 << 21, 1 << 26
_MIN_ROWS = 256
# Untuned. Rows are left out when there is no time for an eighth of a full fit on two cores.
_HURRIED_RATE, _MIN_FIT_ROWS = 1e12, 1000
LARGE_DATA_BYTES = 1 << 26  # above this size, copies of the rows set the peak memory
_CHUNK = 1 << 22  # values on the device at a time

Memos = dict[int, dict[str, Any]]  # each estimator layer's `FitData.memo`, by its number


class LayerFitter:
    """Fits one candidate's layers that need no gradients. What it compiles serves every fold."""

    def __init__(self, candidate: Candidate, config: ExecutionConfig) -> None:
        self._candidate, self._config = (
            candidate,
            dataclasses.replace(config, xla=False, skip_tracing=True),
        )
        self._upstreams: dict[int, Callable[..., list[Any]]] = {}

    def fit(
        self,
        source: Source,
        dataset: Dataset,
        fold: Fold,
        memos: Memos | None = None,
        **limits: Any,
    ) -> None:
        """Call `adapt` in graph order, and then each head's `fit_targets`.

        Layers learn from the fold's training rows, and may use its validation rows to stop early.
        `limits` are the limits of `FitData`, for all the layers together.
        """
        rng, estimator_layers = np.random.default_rng(0), self._candidate.estimator_layers
        rows, shuffled_validation = rng.permutation(fold.train), rng.permutation(fold.validation)
        for network, model in self._candidate.tuned:
            network.load_into(model)
        size = _numbers([source.columns[name] for name in self._candidate.columns])
        for layer in filter(_is_adaptable, self._candidate.model.layers):
            count = min(getattr(layer, "adapt_rows", _SAMPLE // size), _LARGEST_SAMPLE // size)
            sample = np.sort(rows[: max(count, min(_MIN_ROWS, 4 * _SAMPLE // size + 1))])
            layer.adapt(np.concatenate(list(self._inputs(layer, source, sample))))
            if hasattr(layer, "finalize_state"):
                self._upstreams.clear()

        # Measure the rows as float32, which for windows and texts is far larger than the source.
        if estimator_layers and 4 * len(rows) * size > LARGE_DATA_BYTES:
            trim_heap()  # or memory left over from reading and scoring would add to the peak
        flops = sum(layer.fit_flops() for _, layer in estimator_layers if not layer.samples_itself)
        seconds = limits.get("deadline", math.inf) - _clock.now()
        affordable = max(seconds * _HURRIED_RATE / flops, _MIN_FIT_ROWS) if flops else math.inf
        for done, (head, layer) in enumerate(estimator_layers):
            most, name = (
                int(min(layer.fit_rows or len(rows), affordable)),
                targets_of(dataset.specs)[head],
            )
            train, validation = rows, shuffled_validation
            if len(dataset.specs.targets) > 1:  # a row may then lack this head's target
                is_known = labelled(source.columns[name][:])
                train, validation = (some[is_known[some]] for some in (train, validation))
            validation = validation[: most // 4 if layer.fit_rows or most < len(rows) else None]
            shown = np.concatenate([train[:most], validation])
            weights, targets = source.take(shown, "weight", name).values()
            inputs = functools.partial(self._inputs, layer, source, shown)
            memo = {} if memos is None else memos.setdefault(done, {})
            units = None if dataset.units is None else dataset.units[shown]
            data = FitData(
                inputs, weights, targets, len(validation), memo=memo, units=units, **limits
            )
            expensive = sum(later.fit_flops() > 0 for _, later in estimator_layers[done:])
            # Without a deadline, results must not depend on the machine's load, to the last digit.
            is_timed = data.deadline < math.inf and expensive
            with without_spinning() if is_timed else contextlib.nullcontext():
                layer.fit_targets(data.share(1 / max(expensive, 1)))

    def _inputs(self, layer: keras.Layer, source: Source, rows: np.ndarray) -> Iterator[Any]:
        """Yield `layer`'s inputs for `rows`, in chunks of one length that suits the device."""
        # `layer.input` would flatten a dict.
        taken = keras_internals.calls_of(layer)[0].arguments.args[0]
        names = self._candidate.columns
        size = _numbers([*(source.columns[n] for n in names), *keras.tree.flatten(taken)])
        most = min(len(source), max(2 * len(rows), _MIN_ROWS))
        length = max(min(_CHUNK // size, most), 1)
        if id(layer) not in self._upstreams:
            self._upstreams[id(layer)] = self._compile(taken)
        for start in range(0, len(rows), length):
            some = rows[start : start + length]
            chunk = source.take(np.resize(some, length), *names).values()
            found = self._upstreams[id(layer)](*chunk)
            yield keras.tree.pack_sequence_as(taken, [x[: len(some)] for x in found])

    def _compile(self, tensors: Any) -> Callable[..., list[Any]]:
        """Make a function from arrays of the model's inputs to arrays of these tensors."""
        raws = self._candidate.model.inputs
        places = {id(raw): place for place, raw in enumerate(raws)}
        if all(id(x) in places for x in keras.tree.flatten(tensors)):
            wanted = [(places[id(x)], x.dtype) for x in keras.tree.flatten(tensors)]
            return lambda *chunk: [np.asarray(chunk[place], dtype) for place, dtype in wanted]
        upstream = keras.Function(raws, keras.tree.flatten(tensors))

        def run(*chunk: Any) -> list[Any]:
            return upstream([ops.cast(x, raw.dtype) for x, raw in zip(chunk, raws, strict=True)])

        variables = {
            id(v): v for step in upstream.operations for v in getattr(step, "variables", ())
        }
        config = self._config
        # JAX compiles even this. Preprocessing compiles sooner for a CPU, so it runs there.
        learns = any(variable.trainable for variable in variables.values())
        if config.gpu and not (framework.RUNS_WITHOUT_XLA or learns or _is_costly(upstream)):
            config = dataclasses.replace(config, gpu=False, cpu=True)
        compiled = framework.compile_call(run, list(variables.values()), config)
        return lambda *chunk: framework.to_host(compiled(*chunk))


def _is_costly(upstream: keras.Function) -> bool:
    return any(isinstance(step, keras.Model) for step in upstream.operations)


def _numbers(columns: list[Any]) -> int:
    """Count the values in one row of all the `columns`."""
    return sum(math.prod(n or 1 for n in column.shape[1:]) for column in columns)


def _is_adaptable(layer: Any) -> bool:
    """Check whether a layer has an `adapt` that stores its result in weights, which are saved."""
    given = getattr(layer, "input_mean", None) is not None
    return hasattr(layer, "adapt") and bool(layer.weights) and not given
