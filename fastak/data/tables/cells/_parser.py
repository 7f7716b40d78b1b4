"""A column's cells as numbers, dates or categories, by the user's markers and options.

What "1,234" or "01/02/2024" means is settled by the first of these that tells: `read_options`; the
column's other cells; the table's other columns (for dates, in training only); how the training data
was written; and for numbers the file's separator, where a semicolon implies a decimal comma.
Failing all, "1.234" has a decimal point, and "1,234" and "01/02/2024" are errors.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._categories import category
from fastak.data.tables.cells._dates import Dates, parse_dates
from fastak.data.tables.cells._numbers import Numbers, decimal_of_money, parse_numbers
from fastak.data.tables.cells._values import Distinct, clean, place, shown

# Keys of `attrs`, which pandas hands on from a frame to its columns.
UNTYPED = "fastak.untyped"  # the cells come from a file that does not type its columns
ALL_ROWS = "fastak.rows"  # the number of the table's rows, including rows that were left out
DECIMAL = "fastak.decimal"  # the decimal separator that the file's numbers show
USUAL_DECIMAL = "fastak.usual_decimal"  # the decimal separator usual with the file's delimiter

_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float")


class Parser:
    """Parses a column's distinct values. The caller decides what to do about failures."""

    def __init__(self, missing_values: Iterable[Any], options: ReadOptions) -> None:
        self.options = options
        markers = [clean(m) if isinstance(m, str) else m for m in missing_values if m is not None]
        for marker in markers:
            if not isinstance(marker, str | Real):
                raise TypeError(f"missing_values must hold numbers or strings, not {marker!r}.")
        self.marked_texts = {str(marker) for marker in markers}
        self.marked_texts.update(filter(None, map(category, markers)))
        numbers = parse_numbers(markers, likely=options.get("decimal", ".")).values
        self.marked_numbers = numbers[~np.isnan(numbers)]

    def distinct(self, series: pd.Series, name: str) -> Distinct:
        """Return the distinct values, with the user's markers made blank."""
        found = Distinct.of(series, name)
        if not self.marked_texts:
            return found
        values = ["" if self._is_marker(value) else value for value in found.values]
        return Distinct(found.codes, values)

    def typed_numbers(self, series: pd.Series) -> np.ndarray | None:
        """Return the column as float64 if that takes no parsing, and otherwise None."""
        dtype = series.dtype
        if dtype.kind == "m":
            series = series.dt.total_seconds()
        elif dtype.kind not in "biuf" and not (
            dtype == object  # noqa: E721
            and not any(isinstance(cell, str) for cell in series.head(9))  # spares a whole pass
            and pd.api.types.infer_dtype(series) in _NUMERIC_OBJECTS
        ):
            return None
        try:
            if isinstance(dtype, np.dtype):
                values = series.to_numpy().astype("float64")
            else:
                values = series.to_numpy("float64", na_value=np.nan, copy=True)
        except (TypeError, OverflowError):
            return None
        if self.marked_numbers.size:
            # A float32 column holds the float32 nearest to a marker such as -999.9.
            narrow = getattr(dtype, "numpy_dtype", dtype) == np.float32
            values[np.isin(values, self.marked_numbers.astype("f4" if narrow else "f8"))] = np.nan
        return values

    def numbers(self, found: Distinct, series: pd.Series, form: str | None) -> Numbers:
        sample, _, unit = (form or "").partition(" ")
        likely = series.attrs.get(DECIMAL) or sample[1:2] or decimal_of_money(found.values)
        likely = likely or series.attrs.get(USUAL_DECIMAL)
        forced = self.options.get("decimal")
        parsed = parse_numbers(found.values, forced=forced, likely=likely, unit=unit)
        if not self.marked_numbers.size:
            return parsed
        marked = np.isin(parsed.values, self.marked_numbers)
        return replace(parsed, values=np.where(marked, math.nan, parsed.values))

    def dates(self, found: Distinct, form: str | None) -> Dates:
        dayfirst, pattern = self.options.get("dayfirst"), self.options.get("date_format")
        return parse_dates(found.values, dayfirst=dayfirst, pattern=pattern, likely=form)

    def categories(self, found: Distinct, series: pd.Series, form: str | None) -> list[str | None]:
        decimal = self.options.get("decimal") or series.attrs.get(DECIMAL)
        texts = [category(value, form, decimal) for value in found.values]
        return (
            [None if text in self.marked_texts else text for text in texts]
            if self.marked_texts
            else texts
        )

    def _is_marker(self, value: Any) -> bool:
        return (value if isinstance(value, str) else category(value)) in self.marked_texts


def refuse_ambiguous(
    parsed: Numbers | Dates, found: Distinct, series: pd.Series, name: str
) -> None:
    if parsed.ambiguous is None:
        return
    row = found.first_row(np.array([value == parsed.ambiguous for value in found.values]))
    start = (
        f"{place(series, name)} holds {shown(parsed.ambiguous)} in row {row}, and its cells do not"
    )
    if isinstance(parsed, Dates):
        raise ValueError(
            f"{start} settle whether the day or the month comes first. "
            'Pass read_options={"dayfirst": True} or {"dayfirst": False}.'
        )
    raise ValueError(
        f"{start} settle whether the comma marks decimals or thousands. "
        'Pass read_options={"decimal": ","} or {"thousands": ","}.'
    )
