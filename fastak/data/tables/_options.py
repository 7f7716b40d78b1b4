"""`read_options`, checked."""

from __future__ import annotations

import codecs
import csv
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from fastak._checks import suggestion

ReadOptions = Mapping[str, Any]


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def _is_character(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0"


def _is_encoding(value: Any) -> bool:
    try:
        return bool(codecs.lookup(value)) and isinstance("a".encode(value), bytes)
    except (LookupError, TypeError):
        return False


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "sep": (lambda v: _is_character(v) and v != '"', "one ASCII character, such as ';'"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1252'"),
    "decimal": (lambda v: v in (".", ","), "'.' or ','"),
    "thousands": (lambda v: v in (".", ",", " ", "'"), "'.', ',', a space or an apostrophe"),
    "header": (_is_count, "a row number, True, or None for no header"),
    "skiprows": (_is_count, "a number of lines"),
    "quoting": (lambda v: _is_count(v) and v <= csv.QUOTE_NONE, "one of csv's QUOTE_ constants"),
    "quotechar": (_is_character, "one ASCII character"),
    "ragged": (lambda v: v in ("error", "pad", "skip"), "'error', 'pad' or 'skip'"),
    "sheet_name": (lambda v: isinstance(v, str) or _is_count(v), "a sheet's name or position"),
    "dayfirst": (lambda v: v in (True, False), "True or False"),
    "date_format": (lambda v: isinstance(v, str) and "%" in v, "a format such as '%d/%m/%Y'"),
}


def checked(read_options: ReadOptions | None) -> ReadOptions:
    """Check the options, and return those set, with `header` and `decimal` normalised."""
    if read_options is None:
        return {}
    if not isinstance(read_options, Mapping):
        raise TypeError(f"read_options must be a dict, but is {read_options!r}.")
    for key, value in read_options.items():
        if key not in _RULES:
            raise ValueError(f"read_options has no option {key!r}. {suggestion(key, _RULES)}")
        accepts, rule = _RULES[key]
        if value is not None and not accepts(value):
            raise ValueError(f"read_options[{key!r}] must be {rule}, but is {value!r}.")
    options = {k: v for k, v in read_options.items() if v is not None or k == "header"}
    if isinstance(options.get("header"), bool):
        options["header"] = 0 if options["header"] else None
    if (thousands := options.get("thousands")) in (".", ","):
        options.setdefault("decimal", "," if thousands == "." else ".")
        if options["decimal"] == thousands:
            raise ValueError(f"read_options gives {thousands!r} as both decimal and thousands.")
    return options
