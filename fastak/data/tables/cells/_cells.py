"""Converts the columns of a table to arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastak._checks import one_of, warn
from fastak.data.tables._options import checked
from fastak.data.tables.cells._categories import category
from fastak.data.tables.cells._column import Column
from fastak.data.tables.cells._infer import infer
from fastak.data.tables.cells._labels import labels
from fastak.data.tables.cells._parser import Parser, refuse_ambiguous
from fastak.data.tables.cells._values import Distinct, is_missing, place, shown


@dataclass(frozen=True)
class ColumnConverter:
    """Converts a table's columns to arrays. In every method, errors call the table `name`.

    Attributes:
        missing_values: Numbers and strings that mean missing, beside the usual spellings.
        read_options: The user's overrides. The options for numbers and dates apply here.
    """

    missing_values: tuple[Any, ...] = ()
    read_options: Mapping[str, Any] | None = None

    def infer(
        self, frame: pd.DataFrame, name: str, column_types: Mapping[str, str] | None = None
    ) -> tuple[Column, ...]:
        """Infer the type of each column of a frame from `read_table`, without warnings."""
        return infer(frame, name, column_types, self._parser)

    def numbers(self, series: pd.Series, column: Column, name: str) -> np.ndarray:
        """Convert a column to float64, with NaN for missing."""
        return self._numbers(series, column.format, name, strict=False)

    def dates(self, series: pd.Series, column: Column, name: str) -> np.ndarray:
        """Convert a column to datetime64[us] in UTC, or NaT. A time alone is on 1970-01-01."""
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            series = series.dt.tz_convert(None)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind == "M":
            return series.to_numpy().astype("datetime64[us]")
        found = self._parser.distinct(series, name)
        parsed = self._parser.dates(found, column.format)
        refuse_ambiguous(parsed, found, series, name)
        if parsed.bad.any():
            advice = 'Correct them, or pass read_options={"date_format": ...}.'
            good = ~np.isnat(parsed.values)
            _report(found, parsed.bad, good, place(series, name), "dates", advice)
        return found.spread(parsed.values, "NaT")

    def strings(self, series: pd.Series, column: Column, name: str) -> tuple[np.ndarray, list[str]]:
        """Convert a column to int32 codes, -1 for missing, and the strings that they index."""
        found = self._parser.distinct(series, name)
        if column.type == "text":
            texts = [str(value) if value == value else None for value in found.values]
        elif column.type == "image":
            texts = [None if v != v or is_missing(str(v)) else str(v) for v in found.values]
        else:
            texts = self._parser.categories(found, series, column.format)
        ids: dict[str, int] = {}
        codes = [ids.setdefault(text, len(ids)) if text else -1 for text in texts]
        return found.spread(np.array(codes, "int32"), -1), list(ids)

    def identifiers(self, series: pd.Series, name: str) -> np.ndarray:
        """Return a column as the strings that were written, with None for a blank."""
        found = Distinct.of(series, name)
        texts = [(v if isinstance(v, str) else category(v)) or None for v in found.values]
        return found.spread(np.array(texts, object), None)

    def targets(self, series: pd.Series, name: str, kind: str) -> np.ndarray:
        """Convert targets to "numbers" (NaN for missing), or to "labels" or "strings" (None)."""
        one_of("kind", kind, ("numbers", "labels", "strings"))
        if kind == "numbers":
            return self._numbers(series, None, name, strict=True)
        return labels(series, name, self._parser, as_strings=kind == "strings")

    @property
    def markers(self) -> tuple[list[str], list[float]]:
        """Every spelling of `missing_values`, and the markers that are finite numbers."""
        numbers = self._parser.marked_numbers
        return sorted(self._parser.marked_texts), numbers[np.isfinite(numbers)].tolist()

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self.missing_values, checked(self.read_options))

    def _numbers(self, series: pd.Series, form: str | None, name: str, strict: bool) -> np.ndarray:
        if (values := self._parser.typed_numbers(series)) is not None:
            return values
        found = self._parser.distinct(series, name)
        parsed = self._parser.numbers(found, series, form)
        refuse_ambiguous(parsed, found, series, name)
        if parsed.bad.any():
            advice = "Correct them, or list them in missing_values."
            if strict:
                advice += " To predict classes, use a classifier."
            good = None if strict else ~np.isnan(parsed.values)
            _report(found, parsed.bad, good, place(series, name), "numbers", advice)
        return found.spread(parsed.values, np.nan)


def _report(
    found: Distinct, bad: np.ndarray, good: np.ndarray | None, where: str, what: str, advice: str
) -> None:
    """Warn of bad cells, or raise if they outnumber the `good` cells or `good` is None."""
    counts, row = found.counts(), found.first_row(bad)
    message = (
        f"{where} has {counts[bad].sum():,} cell(s) that are not {what}, such as "
        f"{shown(found.values[found.codes[row]])} in row {row}."
    )
    if good is None or counts[bad].sum() > counts[good].sum():
        raise ValueError(f"{message} {advice}")
    warn(f"{message} They count as missing. {advice}")
