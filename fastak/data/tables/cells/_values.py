"""The distinct values of a column, so that each is parsed once however many rows hold it."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.tables import _limits

# The spellings of a missing value, in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "(null)", "none", "nil"}
    | {"missing", "?", "-", "--", "---", ".", "..", "\\n", "\N{EN DASH}", "\N{EM DASH}"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_INVISIBLE = "\0\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE} "


def clean(text: str) -> str:
    if text.isascii():
        return text.strip("\0 \t\n\r\f\v")
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip().strip(_INVISIBLE)


def is_missing(text: str) -> bool:
    return len(text) < 8 and text.lower() in MISSING


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def place(series: pd.Series, name: str) -> str:
    return name if series.name is None else f"Column {series.name!r} of {name}"


@dataclass(frozen=True)
class Distinct:
    """A column as `values[codes]`, with -1 for null. Strings are clean, so two may be equal."""

    codes: np.ndarray
    values: list[Any]

    @classmethod
    def of(cls, series: pd.Series, name: str) -> Distinct:
        array: Any = series.array
        if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "Mm":
            array = series.to_numpy()
        try:
            lone = array[0] if len(array) == 1 else None  # a service's usual request
            is_lone = type(lone) is str
            codes, found = (np.zeros(1, int), array) if is_lone else pd.factorize(array)
        except (TypeError, NotImplementedError):
            row = next((i for i, v in enumerate(series) if not pd.api.types.is_scalar(v)), 0)
            raise TypeError(
                f"{place(series, name)} holds {shown(series.iloc[row])} in row {row}. A cell must "
                "be one number, string, boolean or date: spread it over columns, or drop it."
            ) from None
        narrow = getattr(series.dtype, "numpy_dtype", series.dtype)
        if narrow in (np.float32, np.float16):
            # Through its shortest spelling, a float32 0.1 is the 0.1 of a file.
            return cls(codes, np.asarray(found, narrow).astype(str).astype(float).tolist())
        raw = cls(codes, [lone] if is_lone else found.tolist())
        try:
            values = [clean(v) if type(v) is str else _plain(v) for v in raw.values]
        except UnicodeDecodeError as error:
            row = raw.first_row(np.array([v == error.object for v in raw.values]))
            raise ValueError(
                f"{place(series, name)} holds bytes that are not UTF-8 in row {row}: "
                f"{shown(error.object)}. Decode them to strings first."
            ) from None
        limit = _limits.MAX_CELL_LENGTH
        if any(long := [type(v) is str and len(v) > limit for v in values]):
            raise ValueError(
                f"{place(series, name)} has a cell of more than {limit:,} characters, which is "
                f"the limit, in row {raw.first_row(np.array(long))}. Shorten it."
            )
        return cls(codes, values)

    def counts(self) -> np.ndarray:
        """Count the rows that hold each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, results: np.ndarray, null: Any) -> np.ndarray:
        """Expand a result for each distinct value to one for each row."""
        return np.concatenate([results, np.array([null], results.dtype)])[self.codes]

    def first_row(self, flagged: np.ndarray) -> int:
        return int(self.spread(flagged, False).argmax())


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return clean(value.decode())
    if isinstance(value, str):
        return clean(str.__str__(value))
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return value.item() if isinstance(value, np.generic) else value
