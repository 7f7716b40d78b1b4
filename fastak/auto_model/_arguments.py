"""An estimator's arguments as JSON, graphs included.

Code is never stored. The user's own functions and classes are written down by name, and come back
from `custom_objects`. One that is not there comes back as a stand-in that says so when it is used,
which predicting never does.
"""

from __future__ import annotations

import datetime
import inspect
import json
import os
from collections.abc import Mapping
from typing import Any, NoReturn

import keras
import keras_tuner
import narwhals
import numpy as np
import pandas as pd
from keras_tuner.engine import hyperparameters
from pandas.tseries.frequencies import to_offset

from fastak import blocks
from fastak.blocks import Block, Input, Node
from fastak.data import offset_from_json, offset_to_json

_PARTS = {name: getattr(blocks, name) for name in blocks.__all__}
_KERAS = {"losses": keras.losses, "metrics": keras.metrics, "optimizers": keras.optimizers}


class Missing:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"This needs {self.__name__}, whose code is not in the saved file. Load it with "
            f"custom_objects={{{self.__name__!r}: ...}}."
        )

    def __repr__(self) -> str:
        return f"<{self.__name__}, which load did not find in custom_objects>"


def encode(arguments: Mapping[str, Any]) -> dict[str, Any]:
    numbers: dict[int, int] = {}

    def part(value: Block | Node) -> dict[str, Any]:
        """Encode a part in full once, and then by number, since several paths may share it."""
        if id(value) in numbers:
            return {"type": "again", "number": numbers[id(value)]}
        numbers[id(value)] = number = len(numbers)
        base = next(kind for kind in type(value).__mro__ if kind in _PARTS.values())
        return {
            "type": "part",
            "number": number,
            "base": base.__name__,
            "subclass": None if type(value) is base else type(value).__name__,
            "attributes": {name: one(v) for name, v in vars(value).items()},
        }

    def one(value: Any) -> Any:
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, datetime.date):
            return str(value)
        if isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex):
            value = value.to_dict()
        if (table := narwhals.from_native(value, pass_through=True, eager_only=True)) is not value:
            return one(table.to_dict(as_series=False))
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if getattr(value, "weekmask", None) is not None or isinstance(
            value, pd.offsets.BusinessHour
        ):
            return {"type": "offset", "offset": offset_to_json(value)}
        if isinstance(value, datetime.timedelta | pd.offsets.BaseOffset):
            return to_offset(value).freqstr
        strings = isinstance(value, np.ndarray) and value.dtype.kind in "MOSU"
        if strings or isinstance(value, list | set | range | pd.Index | pd.Series):
            return [one(item) for item in value]
        if isinstance(value, tuple):
            return {"type": "tuple", "items": [one(item) for item in value]}
        if isinstance(value, Mapping):
            return {"type": "dict", "items": [[one(k), one(v)] for k, v in value.items()]}
        return part(value) if isinstance(value, Block | Node) else _encode_leaf(value)

    return {name: one(value) for name, value in arguments.items()}


def decode(encoded: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    parts: dict[int, Any] = {}

    def part(fields: dict[str, Any]) -> Any:
        base, name = _PARTS[fields["base"]], fields["subclass"]
        kind = base if name is None else known.get(name)
        kind = kind or type(name, (base,), {"build": Missing(name), "_prepare": Missing(name)})
        parts[fields["number"]] = made = object.__new__(kind)
        if issubclass(base, Block | Input):
            base.__init__(made)  # an argument added since the file was written gets its default
        vars(made).update({key: one(value) for key, value in fields["attributes"].items()})
        return made

    def one(value: Any) -> Any:
        match value:
            case list():
                return [one(item) for item in value]
            case {"type": "tuple", "items": items}:
                return tuple(one(items))
            case {"type": "dict", "items": items}:
                return dict(one(items))
            case {"type": "again", "number": number}:
                return parts[number]
            case {"type": "part"}:
                return part(value)
        return _decode_leaf(value, known)

    return {name: one(value) for name, value in encoded.items()}


def _encode_leaf(value: Any) -> Any:
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "text": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"type": "bytes", "text": value.decode("latin-1")}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        text = json.dumps(value.tolist())
        return {"type": "array", "dtype": value.dtype.name, "text": text}
    if isinstance(value, keras_tuner.Objective):
        return {"type": "objective", "name": value.name, "direction": value.direction}
    if isinstance(value, hyperparameters.HyperParameter):
        return {"type": "hyperparameter", "config": hyperparameters.serialize(value)}

    plain = isinstance(value, type | Missing) or inspect.isroutine(value)
    code = value if plain else type(value)
    modules = [
        name for name, module in _KERAS.items() if getattr(module, code.__name__, None) is code
    ]
    config = None if plain else _config(value)
    return {
        "type": "code",
        "name": code.__name__,
        "keras": modules[0] if modules and (plain or config is not None) else None,
        "config": config,
    }


def _config(instance: Any) -> dict[str, Any] | None:
    """Return an object's config as JSON data, or None if it has none or holds a lambda's code."""
    try:
        text = json.dumps(instance.get_config(), allow_nan=False)
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        return None
    return None if "__lambda__" in text else json.loads(text)


def _decode_leaf(value: Any, known: Mapping[str, Any]) -> Any:
    match value:
        case {"type": "float", "text": text}:
            return float(text)
        case {"type": "bytes", "text": text}:
            return text.encode("latin-1")
        case {"type": "array", "dtype": dtype, "text": text}:
            return np.array(json.loads(text), dtype)
        case {"type": "offset", "offset": stored}:
            return offset_from_json(stored)
        case {"type": "objective", "name": name, "direction": direction}:
            return keras_tuner.Objective(name, direction)
        case {"type": "hyperparameter", "config": config}:
            return hyperparameters.deserialize(config)
        case {"type": "code", "name": name, "keras": module, "config": config}:
            code = known.get(name) or (module and getattr(_KERAS[module], name, None))
            if code and config is not None and isinstance(code, type):
                return _instance(code, config, known)
            return code or Missing(name)
    return value


def _instance(kind: Any, config: dict[str, Any], known: Mapping[str, Any]) -> Any:
    try:
        with keras.saving.custom_object_scope(dict(known)):
            return kind.from_config(config)
    except (TypeError, ValueError):  # the object wraps a function that is not known
        return Missing(kind.__name__)
