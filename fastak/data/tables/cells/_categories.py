"""One spelling for each category, whichever type it arrives in.

1, 1.0 and "1" are one category, and so are True and "TRUE". Otherwise case counts.
"""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from fastak.data.tables.cells._numbers import readings
from fastak.data.tables.cells._values import is_missing

BOOLEANS = {"true": True, "false": False}

# Words that usually mean missing, but are a category where the other categories fit the pattern.
# The column's format then holds the word.
WORDS_FOR_NOTHING = {
    "NA": re.compile(r"[A-Z]{2,4}"),
    "None": re.compile(r"(?i)(?!(y|yes|no?)$)\D.*"),
}
# A leading zero marks a code, and so does an exponent with no sign or point, as in "12E3".
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0*)?", re.ASCII)
_FRACTION = re.compile(r"-?(?:0|[1-9]\d*)?(?:[.,]\d+(?:[eE][-+]?\d+)?|(?<=\d)e[-+]\d+)", re.ASCII)


def category(value: Any, form: str | None = None, decimal: str | None = None) -> str | None:
    """Return the canonical spelling, or None for missing. `form` is the column's `format`."""
    if form in WORDS_FOR_NOTHING:
        return form if value == form else category(value, None, decimal)
    text = _from_text(value, decimal) if isinstance(value, str) else _from_object(value)
    if text is None or form is None:
        return text
    if form == "boolean":
        return {"1": "True", "0": "False"}.get(text, text)
    # Spreadsheets and `read_csv` drop the zeros in front of a postcode.
    return text.zfill(len(form)) if text.isdecimal() and not form.strip("0") else text


def category_format(categories: Sequence[str]) -> str | None:
    if categories and all(text in ("True", "False") for text in categories):
        return "boolean"
    if all(map(str.isdecimal, categories)) and any(map(has_leading_zero, categories)):
        lengths = set(map(len, categories))
        return "0" * lengths.pop() if len(lengths) == 1 else None
    return None


def word_for_nothing(categories: Sequence[str], gaps: set[str]) -> str | None:
    """Find the one spelling among `gaps` that names a category, since real gaps are blank."""
    for word, pattern in WORDS_FOR_NOTHING.items():
        if gaps == {word, ""} and categories and all(map(pattern.fullmatch, categories)):
            return word
    return None


def folded(text: str) -> str:
    """Normalise a name's case and width, and drop a full stop at its end."""
    return unicodedata.normalize("NFKC", text).removesuffix(".").lower()


def has_leading_zero(text: str) -> bool:
    return len(text) > 1 and text[0] == "0" and text.isdecimal()


def _from_text(text: str, decimal: str | None) -> str | None:
    if is_missing(text):
        return None
    if text[0] not in "0123456789-.":
        return text.title() if len(text) < 6 and text.lower() in BOOLEANS else text
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if _FRACTION.fullmatch(text) and ("," not in text or decimal == ","):
        number = readings(text)["," in text]
        return text if number is None else _from_object(number)
    return text


def _from_object(value: Any) -> str | None:
    if isinstance(value, Decimal):
        return _from_text(format(value, "f"), None)
    if isinstance(value, float):
        return None if value != value else str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
