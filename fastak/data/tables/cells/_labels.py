"""Class labels from a column of a table."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.tables.cells._categories import BOOLEANS, category, has_leading_zero
from fastak.data.tables.cells._parser import UNTYPED, Parser
from fastak.data.tables.cells._values import Distinct, is_missing

_MAX_NAMED_CLASSES = 300  # untuned; enough for country codes, of which "NA" is one
_WORDS = ("none", "nil", "missing")
_ANSWERS = {"yes", "no", "y", "n", *BOOLEANS}
_INTEGER = re.compile(r"[-+]?\d{1,18}")
_PLAIN = re.compile(r"[-+]?[\d.,]*\d(?:e[-+]\d+)?")  # as a program writes a number
_CODE = re.compile(r"[A-Z]{2,4}")


def labels(series: pd.Series, name: str, parser: Parser, *, as_strings: bool) -> np.ndarray:
    found = parser.distinct(series, name)
    values = _without_missing(found, parser.numbers(found, series, None).bad)
    if as_strings:
        values = [v if v is None or isinstance(v, str) else category(v) for v in values]
    elif series.attrs.get(UNTYPED):
        values = _typed(values, found, series, parser)
    result = found.spread(np.fromiter(values, object, len(values)), None)
    missing = pd.isna(result)
    if as_strings:
        return result
    if series.attrs.get(UNTYPED):
        kinds = {type(value) for value in values if value is not None}
        return (
            result
            if missing.any() or str in kinds or len(kinds) != 1
            else np.array(result.tolist())
        )
    if not any(isinstance(value, str) for value in values):
        if not missing.any():
            dtype = getattr(series.dtype, "categories", series).dtype
            return np.array(series, getattr(dtype, "numpy_dtype", None))
    elif isinstance(series.iloc[missing.argmin()], bytes):
        return np.where(missing, np.array(None), series.to_numpy(object))
    return result


def _without_missing(found: Distinct, not_numbers: np.ndarray) -> list[Any]:
    """Return the values, with None for spellings of missing that are not plainly classes."""
    classes = {v for v in found.values if isinstance(v, str) and not is_missing(v)}
    # "None" among numbers or among yes and no is missing; among "Mild" and "Severe" it is a class.
    named = len(classes) <= _MAX_NAMED_CLASSES and (
        any(
            str(v).lower() not in _ANSWERS
            for v, w in zip(found.values, not_numbers, strict=True)
            if w
        )
        or all(isinstance(v, str) and is_missing(v) for v in found.values)
    )

    def is_class(text: str, rows: int) -> bool:
        if text.lower() == "na":
            codes = bool(classes) and all(map(_CODE.fullmatch, classes))
            return codes or rows >= len(found.codes) / 10
        return text.lower() in _WORDS or (text == "-" and "+" in classes)

    def is_missing_label(value: Any, rows: int) -> bool:
        if isinstance(value, str):
            return is_missing(value) and not (named and is_class(value, rows))
        return bool(value != value)

    return [
        None if is_missing_label(v, n) else v
        for v, n in zip(found.values, found.counts(), strict=True)
    ]


def _typed(values: list[Any], found: Distinct, series: pd.Series, parser: Parser) -> list[Any]:
    """Convert a file's labels to booleans, integers or floats if all fit, and else to strings."""
    present = [value for value in values if value is not None]
    texts = [str(value) for value in present]
    converted: list[Any]
    if all(text.lower() in BOOLEANS for text in texts):
        converted = [BOOLEANS[text.lower()] for text in texts]
    elif any(has_leading_zero(text) or (len(text) > 18 and text.isdecimal()) for text in texts):
        converted = texts
    elif all(map(_INTEGER.fullmatch, texts)):
        converted = [int(text) for text in texts]
    else:
        parsed = parser.numbers(Distinct(found.codes, present), series, None)
        converted = parsed.values.tolist()
        # "5%", "$5", "1,2" and 1.10 beside 1.1 are names of classes more often than numbers.
        if (
            parsed.ambiguous
            or np.isnan(parsed.values).any()
            or len({t for t, n in zip(texts, converted, strict=True) if n % 1})
            > len({n for n in converted if n % 1})
            or not all(_PLAIN.fullmatch(t) for t in texts)
        ):
            converted = texts
        elif (found.codes < 0).any() and all(number.is_integer() for number in converted):
            converted = [int(number) for number in converted]  # missing cells made them floats
    results = iter(converted)
    return [None if value is None else next(results) for value in values]
