"""Warnings for columns whose inferred type is likely not what the user had in mind."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from fastak._checks import warn
from fastak.data.tables.cells._column import Column
from fastak.data.tables.cells._infer import ID_NAME, MIN_IDS, SAMPLE_CELLS
from fastak.data.tables.cells._numbers import currencies_of, is_number, units_of
from fastak.data.tables.cells._values import is_missing, place, shown

_MAX_UNITS, _NEARLY_ALL = 5, 0.9  # untuned; units in a column, and a share of its cells


def warn_of_doubts(columns: Sequence[Column], frame: pd.DataFrame, name: str) -> None:
    """Warn of each column of strings that is dropped, or whose numbers or dates are not read."""
    dtypes = frame.dtypes.to_dict()
    for column in (column for column in columns if dtypes[column.name].kind == "O"):
        cells = frame[column.name]
        sample = dict.fromkeys(map(str, cells[:: len(cells) // SAMPLE_CELLS + 1].dropna()))
        texts = [text for text in sample if not is_missing(text)]
        if column.type == "numerical" and len(found := currencies_of(texts)) > 1:
            raise ValueError(
                f"{place(cells, name)} holds amounts in {found}. Convert them to one currency, or "
                'if they are one, give it the type "numerical" in column_types.'
            )
        if doubt := _doubt(column, texts):
            warn(f"{place(cells, name)} {doubt}, or give its type in column_types.")


def _doubt(column: Column, texts: list[str]) -> str:
    """Describe the doubt about a column with these distinct cells, and its remedy; or ""."""
    if column.reason == "an id" and texts and not ID_NAME.search(column.name):
        stems = {re.sub(r"\d+", "0", text) for text in texts}
        if len(stems) > 1 or not stems.pop()[0].isalpha():  # unlike H1, H2 and H3
            return (
                f"is ignored as an id: its cells, such as {shown(texts[0])}, are all different, "
                "and are no numbers or dates. Convert it if it matters"
            )
    if column.type not in ("categorical", "text") or len(texts) <= MIN_IDS:
        return ""
    # A capital alone makes a code, such as seat 12A.
    units = {unit: n for unit, n in units_of(texts).items() if unit[1:] or unit.islower()}
    if 2 <= len(units) <= _MAX_UNITS and sum(units.values()) > _NEARLY_ALL * len(texts):
        return (
            f"holds numbers in several units, {sorted(units)}, so it is read as {column.type}. "
            "Convert them to one"
        )
    others = [text for text in texts if not is_number(text)]
    if others and sum("." in text and is_number(text) for text in texts) > len(texts) / 2:
        return (
            f"is read as {column.type}, since cells such as {shown(others[0])} stand among its "
            "numbers. Correct them"
        )
    dated = list(filter(_looks_like_a_date, others))
    if len(dated) > _NEARLY_ALL * len(texts):
        return (
            f"is read as {column.type}, since {shown(dated[0])} is no form of date that is known. "
            'If it is one, convert it, pass read_options={"date_format": ...}'
        )
    return ""


def _looks_like_a_date(text: str) -> bool:
    """Check whether a text has a year, a few shorter numbers, and at most two words."""
    *shorter, year = sorted(re.findall(r"\d+", text), key=len) or [""]
    is_year = len(year) == 4 and year[:2] in ("19", "20")
    is_short = bool(shorter) and len(shorter[-1]) <= 2
    return is_year and is_short and len(re.findall(r"[^\W\d]{3,}", text)) <= 2
