"""Lets earlier releases' pickles open, which name old modules and lack new attributes."""

import pkgutil
import sys
import types
from typing import Any

from fastak import blocks, tasks
from fastak._records import Member, Trial

# For each class, the attributes that some release did not have, and their defaults.
_ADDED: dict[type, dict[str, Any]] = {
    tasks.StructuredDataClassifier: {"pretrained": None, "monotone": None},
    tasks.StructuredDataRegressor: {"pretrained": None, "monotone": None},
    tasks.Regressor: {"quantiles": None, "non_negative": None},
    tasks.TimeseriesForecaster: {"point": "auto"}
    | dict.fromkeys(("season", "non_negative", "pretrained", "holidays")),
    blocks.StructuredDataBlock: {"pretrained": None},
    blocks.TextBlock: {"pretrained": None},
    blocks.TextInput: {"text_column": None},
}


class _OldTrial:
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__, self.__class__ = vars(Trial.from_json(state)), Trial  # type: ignore[assignment]


class _OldMember:
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__, self.__class__ = vars(Member.from_json(state)), Member  # type: ignore[assignment]


# For each old module below `fastak`, the names that were pickled from it and where they are now. A
# name that is not a key is looked up in the module that "" gives.
_MOVED: dict[str, dict[str, str]] = {
    **{
        f"blocks._{name}": {"": "fastak.blocks"}
        for name in (
            *("augmentation", "backbones", "block", "conv", "dense", "forecast_head", "heads"),
            *("image", "inputs", "merge", "normalization", "reductions", "rnn", "series"),
            *("table", "text", "tokens", "transformer"),
        )
    },
    **{f"layers._{name}": {"": "fastak.layers"} for name in ("augment", "random", "resizing")},
    **{
        f"data._{n}": {"": f"fastak.data.specs._{n}"}
        for n in ("image", "sequence", "table", "targets")
    },
    "data._specs": {"": "fastak.data.specs._base"},
    "data._text": {"": "fastak.data.specs._text", "Extent": "fastak.data.specs._text:TextStats"},
    "data._directories": {"": "fastak.data.loaders._directories"},
    "data._episodes": {"": "fastak.data.episodes._episodes"},
    "data.series._clock": {"Clock": "fastak.data.series._clock:TimeGrid"},
    "data.series._format": {"Format": "fastak.data.series._format:SeriesFormat"},
    "data.tables._column": {"": "fastak.data.tables"},
    "auto_model._fitted": {"Fitted": "fastak.auto_model._state:FittedState"},
    "backend._ladder": {"Kernels": "fastak.backend:KernelManager"},
    "serving._arguments": {"": "fastak.auto_model._arguments"},
    "serving._assembly": {"Member": f"{__name__}:_OldMember"},
    "tuners._trials": {"Trial": f"{__name__}:_OldTrial"},
    "tuners._tuners": {"": "fastak.tuners.strategies._registry"},
}


def _stand_in(path: str, places: dict[str, str]) -> None:
    def find(name: str) -> Any:
        if name.startswith("__") or not {name, ""} & places.keys():
            raise AttributeError(f"module {path!r} has no attribute {name!r}")
        return pkgutil.resolve_name(places.get(name) or f"{places['']}:{name}")

    vars(sys.modules.setdefault(path, types.ModuleType(path)))["__getattr__"] = find


for _kind, _defaults in _ADDED.items():
    for _name, _value in _defaults.items():
        setattr(_kind, _name, _value)
for _path, _places in _MOVED.items():
    _stand_in(f"fastak.{_path}", _places)
