"""Numbers as people write them."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.data.tables.cells._values import is_missing

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫₱₦₴]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|NZD|SGD|HKD|KRW|BRL|MXN"
    r"|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|AED|Rs\.?|Rp\.?|kr\.?|Fr\.)"
)
_FORMATTED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?{_CURRENCY}? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?P<after>-)? ?(?:{_CURRENCY}|(?P<percent>%))?(?(open)\))"
)
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)
# The second form of grouping is India's: 12,34,567.
_POINT = re.compile(
    r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?",
)
_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?")
_GROUPING = str.maketrans("", "", ".,' ")
_WITH_UNIT = re.compile(
    r""".*?\d(?: (?=\S{1,8}$)|(?=\D{1,8}$) ?)((?:[^\W\d_]|[°‰"/])\S*(?: [a-z.]{1,4})?)"""
)
_MAGNITUDES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
_SCALED = "K/M/B"  # in a column's format, in place of a unit
_MONEY_SAMPLE = 1000  # distinct amounts; untuned, and bounds the time
_MAX_LENGTH = 400  # above a float64's 309 digits, so that long texts skip the regular expressions


def readings(text: str) -> tuple[float | None, float | None]:
    """Read a number twice: with a decimal point, and with a decimal comma."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if len(text) > _MAX_LENGTH or not (parts := _FORMATTED.fullmatch(text)):
        return None, None
    negative = parts["open"] or parts["inner"] or parts["after"] or parts["sign"] == "-"

    def read(pattern: re.Pattern[str]) -> float | None:
        if not (found := pattern.fullmatch(parts["digits"])):
            return None
        number = float(f"{found[1].translate(_GROUPING)}.{found[2] or 0}{parts['exponent'] or ''}")
        return (-number if negative else number) / (100 if parts["percent"] else 1)

    return read(_POINT), read(_COMMA)


def is_number(text: str) -> bool:
    return readings(text) != (None, None)


def decimals_shown(columns: Iterable[Sequence[str]]) -> set[str]:
    """Return the decimal separators that columns of numbers leave no doubt about."""
    decimals = set()
    for cells in columns:
        pairs = [readings(cell) for cell in cells if not is_missing(cell)]
        if pairs.count((None, None)) <= len(pairs) / 5:
            decimals.add(_vote(pairs))
    return {decimal for decimal in decimals if decimal}


def decimal_of_money(values: Sequence[Any]) -> str | None:
    """Infer the decimal separator from amounts like $950 and $24,646, which show the grouping."""
    amounts = [v for v in values[:_MONEY_SAMPLE] if isinstance(v, str) and re.search(_CURRENCY, v)]
    digits = [found["digits"] for found in map(_FORMATTED.fullmatch, amounts) if found]
    if any(len(number) == 3 and number.isdecimal() for number in digits):
        for grouping, decimal in (",.", ".,"):
            if all(re.fullmatch(rf"\d{{1,3}}(\{grouping}\d{{3}})*", number) for number in digits):
                return decimal if any(grouping in number for number in digits) else None
    return None


def currencies_of(texts: Sequence[str]) -> list[str]:
    return sorted({found[0] for text in texts if (found := re.search(_CURRENCY, text))})


def units_of(values: Sequence[Any]) -> Counter[str]:
    """Count the texts that are a number with each unit, or with no unit."""
    texts = (v for v in values if isinstance(v, str) and len(v) < _MAX_LENGTH)
    found = ((_WITH_UNIT.fullmatch(text), text) for text in texts)
    return Counter(unit[1] if unit else "" for unit, text in found if unit or is_number(text))


def shared_unit(values: Sequence[Any]) -> str:
    """Return the single unit that follows most numbers, or `_SCALED` for 950, 1.2K and 3M."""
    units = units_of(values)
    if len(units) > 1 and units.keys() & {"k", "K"} and units.keys() <= {"", *_MAGNITUDES}:
        return _SCALED
    del units[""]
    for singular in [unit for unit in units if len(unit) > 2 and f"{unit}s" in units]:
        units[f"{singular}s"] += units.pop(singular)
    texts = sum(isinstance(v, str) and not is_missing(v) for v in values)
    return next(iter(units)) if len(units) == 1 and units.total() > texts / 2 else ""


@dataclass(frozen=True)
class Numbers:
    """The result of parsing values as numbers.

    Attributes:
        bad: Which values are neither a number nor a spelling of missing.
        decimal: The decimal separator that was used, if any value has one.
        ambiguous: A value such as "1,234" whose reading nothing settles.
    """

    values: np.ndarray
    bad: np.ndarray
    decimal: str | None = None
    ambiguous: str | None = None


def parse_numbers(
    values: Sequence[Any], *, forced: str | None = None, likely: str | None = None, unit: str = ""
) -> Numbers:
    """Parse numbers with the `forced` decimal separator, else the one shown, else `likely`."""
    factors: Any = 1
    if unit:
        suffixes = _MAGNITUDES if unit == _SCALED else {unit: 1}
        if len(unit) > 3 and unit.endswith("s"):  # as in 2 years and 1 year
            suffixes = {unit: 1, unit[:-1]: 1}
        ends = [next((s for s in suffixes if str(v).endswith(s)), "") for v in values]
        factors = np.array([suffixes.get(end, 1) for end in ends])
        values = [
            v.removesuffix(end).rstrip() if isinstance(v, str) else v
            for v, end in zip(values, ends, strict=True)
        ]
    numbers = [_as_float(value) for value in values]
    pairs = {
        i: readings(values[i])
        for i, number in enumerate(numbers)
        if number is None and isinstance(values[i], str)
    }
    decimal = forced or _vote(pairs.values()) or likely
    dotted = (i for i, v in enumerate(values) if i not in pairs and isinstance(v, str) and "." in v)
    if decimal == ",":
        # With a decimal comma, Python's reading of "1.234" may be wrong.
        pairs.update({i: readings(values[i]) for i in dotted})
        decimal = forced or _vote(pairs.values()) or likely
    elif any(readings(values[i])[1] is None for i in dotted):
        decimal = "."
    ambiguous = None
    for i, (point, comma) in pairs.items():
        first, second = (comma, point) if decimal == "," else (point, comma)
        numbers[i] = first if forced or first is not None else second
        if decimal is None and point != comma and "," in values[i]:
            ambiguous = ambiguous or values[i]
    bad = np.array([number is None for number in numbers], bool)
    return Numbers(np.array(numbers, "float64") * factors, bad, decimal, ambiguous)


def _as_float(value: Any) -> float | None:
    if isinstance(value, str) and "_" in value:
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        return math.nan if isinstance(value, str) and is_missing(value) else None


def _vote(pairs: Iterable[tuple[float | None, float | None]]) -> str | None:
    lead = sum((comma is None) - (point is None) for point, comma in pairs)
    return None if lead == 0 else "." if lead > 0 else ","
