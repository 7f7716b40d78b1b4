"""Serialises the parts of the driver's search that a worker needs."""

from __future__ import annotations

import copyreg
import dataclasses
import inspect
import io
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from ray import cloudpickle

from fastak._provenance import is_keras
from fastak.backend import keras_internals, sublayers
from fastak.data import ConcatenatedArray, Dataset, Source
from fastak.training import SearchProblem


def data_of(problem: SearchProblem) -> Dataset:
    """Return the data set as plain arrays, which Ray shares on a node. It copies mapped arrays."""

    def plain(column: Any) -> Any:
        if isinstance(column, ConcatenatedArray):
            return ConcatenatedArray(list(map(plain, column.parts)), column.dtype)
        return np.asarray(column) if isinstance(column, np.ndarray) else column

    columns = {name: plain(column) for name, column in problem.dataset.source.columns.items()}
    return dataclasses.replace(problem.dataset, source=Source(columns), history={})


def settings_of(problem: SearchProblem) -> bytes:
    """Pickle `SearchProblem`'s arguments other than the data and kernels, with the user's code."""
    names = ("graph", "scorer", "seed", "batch_size", "callbacks")
    file = io.BytesIO()
    try:
        _Pickler(file).dump({name: getattr(problem, name) for name in names})
    except Exception as error:
        raise TypeError(
            "parallel_trials sends blocks, losses, metrics and callbacks to other processes, but "
            f"one of them cannot be pickled ({error}). Open files, locks and connections inside "
            "the method that uses them."
        ) from error
    return file.getvalue()


class _Pickler(cloudpickle.CloudPickler):
    """Pickles Keras objects with the user's classes and settings, which Keras's pickling loses."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in keras_internals.TRACKED:
            plain = keras_internals.TRACKED[type(value)]
            return plain, (plain(value),)
        if isinstance(value, keras.Metric | keras.Loss):
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        if isinstance(value, keras.Optimizer):
            return type(value).from_config, (value.get_config(),)
        if isinstance(value, keras.Layer):
            parts = (p for x in sublayers(value) for p in (type(x), *vars(x).values()))
            code = [p for p in parts if inspect.isclass(p) or inspect.isfunction(p)]
            own = {p.__name__: p for p in code if not is_keras(p)}
            return _revived, (*value.__reduce__(), own)
        return super().reducer_override(value)


def _revived(load: Callable[..., Any], arguments: tuple[Any, ...], own: dict[str, Any]) -> Any:
    with keras.saving.custom_object_scope(own):
        return load(*arguments)
