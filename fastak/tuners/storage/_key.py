"""Names a search by everything that its results depend on, so that it never resumes another."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import keras
import keras_tuner
import numpy as np

from fastak._provenance import is_fastak
from fastak.backend import KernelManager
from fastak.blocks import Block, Graph, fixed_hyperparameters
from fastak.data import Dataset
from fastak.training import Scorer
from fastak.tuners.strategies._registry import make_tuner

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic)
_DEEPEST = 12


def key(*parts: Any) -> str:
    """Hash `parts` the same way in every process. User functions and classes are hashed by code."""
    digest = hashlib.sha256()
    for token in _tokens(parts, ()):
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()[:16]


def _tokens(value: Any, path: tuple[Any, ...]) -> Iterator[str]:
    """Spell `value` out as strings. `path` holds the objects that led here, which ends cycles."""
    if isinstance(value, _SCALARS):
        yield repr(value.item() if isinstance(value, np.generic) else value)
    elif len(path) < _DEEPEST and not any(value is outer for outer in path):
        yield f"<{type(value).__name__}"
        for part in _parts(value, in_block=any(isinstance(outer, Block) for outer in path[-3:])):
            yield from _tokens(part, (*path, value))
        yield ">"


def _parts(value: Any, *, in_block: bool) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for name in sorted(value, key=repr) for part in (name, value[name])]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray | keras.Variable) or keras.ops.is_tensor(value):
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        return [array.dtype.name, array.shape, hashlib.sha256(content).hexdigest()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, type | types.FunctionType):
        return _code(inspect.unwrap(value), in_block)
    if isinstance(value, keras.Layer):
        return [type(value), value.weights]
    if isinstance(value, keras_tuner.Oracle):  # its attributes change as it searches
        return [type(value)]
    if isinstance(value, keras.Metric | keras.Optimizer | keras.Loss):
        return [type(value), _settings(value)]
    attributes = getattr(value, "__dict__", {})
    return [
        type(value),
        attributes if isinstance(value, Block) or is_fastak(type(value)) else _public(attributes),
    ]


def _code(thing: Any, in_block: bool) -> list[Any]:
    if not _is_users(thing):
        return [thing.__name__]
    if isinstance(thing, type):
        own = {name: v for name, v in vars(thing).items() if _is_behaviour(name, v)}
        return [thing.__name__, thing.__bases__, own]
    used = {name: thing.__globals__.get(name) for name in _names(thing.__code__)}
    for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
        try:
            used[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    if in_block and thing.__name__ == "build":
        # Values that a build reads from a list show in the space. A list it appends to is a log.
        used = {name: v for name, v in used.items() if not isinstance(v, list | dict | set)}
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used]


def _settings(value: Any) -> dict[str, Any]:
    """Return an object's config, without the number that Keras adds to its name."""
    plain = (*_SCALARS, list, tuple, np.ndarray, types.FunctionType)
    own = {k: v for k, v in vars(value).items() if isinstance(v, plain) and k[0] != "_"}
    found = {**(own if _is_users(type(value)) else {}), **value.get_config()}
    found["name"] = re.sub(r"_\d+$", "", found.get("name") or "")
    return found | {"fn": getattr(value, "fn", None) or getattr(value, "_fn", None)}


def _public(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_behaviour(name: str, attribute: Any) -> bool:
    if isinstance(attribute, types.FunctionType | staticmethod | classmethod):
        return True
    return isinstance(attribute, (*_SCALARS, tuple)) and not name.startswith("__")


def _is_users(thing: Any) -> bool:
    module = str(thing.__module__)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    built_in = module in sys.builtin_module_names
    return module == "__main__" or not (is_fastak(thing) or built_in or file.startswith(_LIBRARIES))


def search_name(
    estimator: Any,
    graph: Graph,
    dataset: Dataset,
    scorer: Scorer,
    kernels: KernelManager,
    training: Any,
) -> str:
    """Name a search's folder. `training` is `fit`'s splitting, batch size and epochs."""
    # The default build's hyperparameters and weight shapes reveal changes in fastak's own blocks.
    space, shapes = fixed_hyperparameters({}), []
    with contextlib.suppress(Exception):  # the search reports it
        model = kernels.run(lambda: graph.build(space, dataset.specs, 0)).model
        shapes = [tuple(weight.shape) for weight in model.weights]
    commits = [getattr(need, "commit", None) for need in graph.dependencies.values()]
    return key(
        (dataset.source.fingerprint(), dataset.specs.to_json(), dataset.units, dataset.is_forward),
        # Validation data is appended to the source, so where it starts counts too.
        len(dataset.scored_rows) if training[0] is None else None,
        (graph.topology.inputs, graph.topology.outputs, graph.recipes, graph.models),
        *graph.topology.steps,
        (space.get_config(), shapes, estimator.max_model_size),
        (scorer.objective, scorer.direction, estimator._given_threshold),
        (make_tuner(estimator._tuner_argument), estimator.seed, training),
        *filter(None, commits),  # of checkpoints that follow their repositories
    )
