"""The type of each column, from its cells.

A column is an id if it has at least `MIN_IDS` rows, and holds codes that are all distinct, or
distinct integers that count the rows or have a name such as "user_id". Digits with leading zeros or
beyond 2^53 are categories. A constant is ignored only if it has no gaps.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastak._checks import one_of
from fastak.data.tables import _limits
from fastak.data.tables.cells._categories import category_format, has_leading_zero, word_for_nothing
from fastak.data.tables.cells._column import COLUMN_TYPES, Column
from fastak.data.tables.cells._dates import NAT, Dates, by_pattern, is_date
from fastak.data.tables.cells._names import hint, match
from fastak.data.tables.cells._numbers import Numbers, parse_numbers, shared_unit
from fastak.data.tables.cells._parser import DECIMAL, Parser, refuse_ambiguous
from fastak.data.tables.cells._values import Distinct, is_missing, place

# The thresholds here and in `_Profile` are untuned. Each weighs one wrong type against another,
# and `column_types` overrides them all.
SAMPLE_CELLS = 200  # cells that propose a type, so that a whole column is rarely parsed in vain
MIN_IDS = 20  # in fewer rows, anything may be all distinct
_MAX_EXACT = 2**53  # from here on, float64 cannot hold every whole number
_SHORT_DATE = re.compile(r"\d\d([-/.])\d\d\1\d\d(?!\d)")
ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key|index|idx)$|^id[\W_]|^(?:row|no\.?|nr\.?|#|unnamed: \d+)$"
    r"|^row[ _]?(?:number|num|no)$|^(?:user|customer|order|row|item|record)id$)|[a-z]I[dD]$"
)
# A name that says "date", unlike "sales to date"; and the sizes that such a column's numbers have
# from 1950 to 2064, as a spreadsheet's serial numbers and as YYYYMMDD.
_DATE_NAME = re.compile(
    r"(?i:(?:^|(?<!to)[\W_])(?:date|datum|fecha|дата)$|^(?:date|datum|fecha|дата)[\W_])"
    r"|(?<!To)(?<=[a-z])Date$|(?:日期|日付|날짜)$"
)
_DATE_NUMBERS = ((18_264, 60_268), (19_500_101, 20_641_231))
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def infer(
    frame: pd.DataFrame, name: str, column_types: Mapping[str, str] | None, parser: Parser
) -> tuple[Column, ...]:
    wanted = _overrides(frame, name, column_types)
    columns: dict[str, Column] = {}
    unsettled = []
    for series in (series for _, series in frame.items()):
        profile, label = _Profile(series, name, parser), str(series.name)
        columns[label] = profile.column(wanted.get(label))
        if profile.is_ambiguous(columns[label].type):
            unsettled.append(profile)
    # Other columns may settle a format that one column leaves ambiguous.
    shown = {(c.type, (c.format or "")[:3]) for c in columns.values()}
    for profile in unsettled:
        column = columns[profile.label]
        choices = ("dmy", "mdy") if column.type == "date" else ("0.0", "0,0")
        forms = [form for form in choices if (column.type, form) in shown]
        form = column.format
        if len(forms) == 1:
            form = forms[0] + (form or "")[1:]
        profile.verify(column.type, form)
        columns[profile.label] = replace(column, format=form)
    return tuple(columns.values())


def _overrides(frame: pd.DataFrame, name: str, column_types: Any) -> dict[str, str]:
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        raise TypeError(f"column_types must be a dict of names to types, but is {column_types!r}.")
    present, wanted = frame.columns.tolist(), {}
    for (label, kind), found in zip(
        column_types.items(), match(column_types, present), strict=True
    ):
        if found is None:
            raise ValueError(
                f"column_types names {label!r}, which is not a column of {name}. "
                + hint(label, present)
            )
        one_of(f"column_types[{label!r}]", kind, COLUMN_TYPES)
        wanted[found] = kind
    return wanted


@dataclass
class _Profile:
    """One column, parsed in each way no more than once. A sample proposes; all cells decide."""

    series: pd.Series
    name: str
    parser: Parser

    @property
    def label(self) -> str:
        return str(self.series.name)

    def column(self, wanted: str | None) -> Column:
        if wanted == "ignore":
            return Column(self.label, "ignore", reason="column_types")
        kind = wanted or self._type()
        if wanted is None and (reason := self._reason_to_ignore(kind)):
            return Column(self.label, "ignore", reason=reason)
        return Column(self.label, kind, self._format(kind))

    def is_ambiguous(self, kind: str) -> bool:
        if kind == "numerical" and self.typed is None:
            return self.numbers.decimal is None and any(
                isinstance(v, str) and ("." in v or "," in v) for v in self.found.values
            )
        return kind == "date" and self.series.dtype.kind != "M" and self.dates.ambiguous is not None

    def verify(self, kind: str, form: str | None) -> None:
        if kind == "date":
            refuse_ambiguous(
                self.parser.dates(self.found, form), self.found, self.series, self.name
            )
        else:
            parsed = self.parser.numbers(self.found, self.series, form)
            refuse_ambiguous(parsed, self.found, self.series, self.name)

    @cached_property
    def typed(self) -> np.ndarray | None:
        return self.parser.typed_numbers(self.series)

    @cached_property
    def found(self) -> Distinct:
        return self.parser.distinct(self.series, self.name)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows with each value, and zero for values that mean missing."""
        absent = [isinstance(v, str) and is_missing(v) for v in self.found.values]
        return np.where(absent, 0, self.found.counts()).astype("int64")

    @cached_property
    def sample(self) -> list[Any]:
        """The distinct values among evenly spaced cells that are not missing."""
        codes = self.found.codes[self.found.spread(self.counts > 0, False)]
        return [self.found.values[i] for i in np.unique(codes[:: len(codes) // SAMPLE_CELLS + 1])]

    @cached_property
    def unit(self) -> str:
        return shared_unit(self.sample)

    @cached_property
    def numbers(self) -> Numbers:
        return self.parser.numbers(self.found, self.series, f"0 {self.unit}")

    @cached_property
    def dates(self) -> Dates:
        return self.parser.dates(self.found, None)

    @cached_property
    def categories(self) -> list[str]:
        return list(set(filter(None, self.parser.categories(self.found, self.series, None))))

    def _type(self) -> str:
        dtype = self.series.dtype
        if dtype.kind == "b" or _is_categorical(dtype):
            return "categorical"
        if dtype.kind == "M":
            return "date"
        if self._is_numbered_date():
            return "date"
        if self._is_unix_time():
            return "numerical"
        if self.typed is not None and not self._is_formatted_date():
            huge = (np.abs(self.typed) >= _MAX_EXACT).any() and self._is_integer()
            return "categorical" if huge else "numerical"
        if all(isinstance(value, bool) for value in self.sample):
            return "categorical"
        if self._sample_is_dates() and self._fits(self.dates.bad):
            return "date"
        bad = parse_numbers(self.sample, unit=self.unit).bad
        if bad.mean() <= 0.5 and not self._is_digit_codes() and self._fits(self.numbers.bad):
            return "numerical"
        return "text" if self._is_text() else "categorical"

    def _sample_is_dates(self) -> bool:
        dated = np.array([is_date(value) for value in self.sample])
        if pattern := self.parser.options.get("date_format"):
            dated |= by_pattern(self.sample, pattern) != NAT
        return bool(dated.mean() >= 0.5)

    def _refuse_year_first(self) -> None:
        """Raise if dates such as 24-01-13 lie closer and more evenly with the year first."""
        found = _SHORT_DATE.match(str(self.sample[0])) if self.sample else None
        if not found or {"date_format", "dayfirst"} & self.parser.options.keys():
            return
        pattern = found[1].join(("%y", "%m", "%d"))
        texts = [str(value)[:8] for value in np.array(self.found.values, object)[self.counts > 0]]
        other, read = by_pattern(texts, pattern), self.dates.values.astype("datetime64[D]")
        gaps = [
            np.diff(np.unique(days))
            for days in (other.view("datetime64[us]").astype(read.dtype), read[~np.isnat(read)])
        ]
        if (other == NAT).any() or min(map(len, gaps)) < 2:
            return
        evenness = [gap.min() / gap.max() for gap in gaps]
        if gaps[0].sum() < gaps[1].sum() / 2 and evenness[0] >= evenness[1]:
            raise ValueError(
                f"{place(self.series, self.name)} holds dates such as {texts[0]!r}, which may "
                f'start with the year. Pass read_options={{"date_format": "{pattern}"}}, or say '
                'with "dayfirst" that they do not.'
            )

    def _is_integer(self) -> bool:
        return pd.api.types.infer_dtype(self.series) == "integer"

    def _is_numbered_date(self) -> bool:
        """Check by their name and size whether numbers are dates that lost their format."""
        if not _DATE_NAME.search(self.label):
            return False
        numbers = self.numbers.values if self.typed is None else self.typed
        known = numbers[~np.isnan(numbers)]
        fits = len(known) and any(a <= known.min() <= known.max() <= b for a, b in _DATE_NUMBERS)
        return bool(fits) and not self.dates.bad.any()

    def _is_unix_time(self) -> bool:
        """Check whether whole numbers are nanoseconds since 1970, which resemble long ids."""
        if self.typed is not None and not np.nanmax(self.typed, initial=0) >= _MAX_EXACT:
            return False
        cells = self.series.iloc[:: len(self.series) // SAMPLE_CELLS + 1].dropna()
        if not len(cells) or ID_NAME.search(self.label):
            return False
        if not all(len(text := str(cell)) == 19 and text.isdecimal() for cell in cells):
            return False
        years = 1970 + np.array([int(cell) for cell in cells], float) / 3.156e16
        return bool(years.min() > 2001 and years.max() < 2040 and np.ptp(years) > 1e-8)

    def _is_formatted_date(self) -> bool:
        """Check whether whole numbers are dates by a `date_format` such as "%Y%m%d"."""
        pattern = self.parser.options.get("date_format")
        if not pattern or not self._is_integer() or not self.sample:
            return False
        return bool((by_pattern(self.sample, pattern) != NAT).all())

    def _fits(self, bad: np.ndarray) -> bool:
        """Check whether the cells that fail to parse are typing errors, and not another type."""
        rows, wrong = self.counts.sum(), self.counts[bad].sum()
        kinds = np.count_nonzero(self.counts[~bad])
        if kinds <= 10 and wrong > max(2, rows / 100):
            return False  # classes such as 0, 1, 2 and "3+"
        if kinds > 20 and bad.sum() <= 3:
            return bool(wrong <= rows / 2)  # the user's own word for missing
        return bool(wrong <= max(rows / 10, rows >= 4))

    def _is_digit_codes(self) -> bool:
        """Check for postcodes and long account numbers, which would lose digits as numbers."""
        texts = [str(value) for value in self.sample]
        if not all(map(str.isdecimal, texts)):
            return False
        padded = sum(map(has_leading_zero, texts))
        if padded > len(texts) / 10 or any(len(t) > 16 or int(t) >= _MAX_EXACT for t in texts):
            return True
        return category_format(self.categories) is not None

    def _is_text(self) -> bool:
        texts = [value[:1000] for value in self.sample if isinstance(value, str)]
        if not texts:
            return False
        words = np.mean([len(text.split()) + len(_UNSPACED.findall(text)) // 2 for text in texts])
        kinds, rows = np.count_nonzero(self.counts), self.counts.sum()
        if kinds > 0.9 * rows and rows >= MIN_IDS:
            return bool(words >= 1.5)
        return bool(words >= 3 and kinds > rows / 2) or bool(words >= 5 and kinds > 50)

    def _reason_to_ignore(self, kind: str) -> str:
        if kind == "numerical":
            values = self.typed
            if values is None:
                values = self.found.spread(self.numbers.values, np.nan)
            missing = np.isnan(values)
            if missing.any():
                return "empty" if missing.all() else ""
            return "constant" if values.min() == values.max() else self._numeric_id(values)
        if self.series.dtype.kind == "M":
            kinds, rows = self.series.nunique(), self.series.count()
        else:
            rows = int(self.counts.sum())
            kinds = len(self.categories) if kind == "categorical" else int((self.counts > 0).sum())
        if kinds <= 1:
            return "empty" if kinds == 0 else "constant" if rows == len(self.series) else ""
        if kind != "categorical" or _is_categorical(self.series.dtype):
            return ""
        return "an id" if kinds == rows >= max(MIN_IDS, len(self.series) / 2) else ""

    def _numeric_id(self, values: np.ndarray) -> str:
        rows, low = len(values), values.min()
        if rows < MIN_IDS or not np.isfinite(low):
            return ""
        # Thirty years in a row are a feature, but hundreds of anything in a row are a counter.
        counts_rows = values.max() - low == rows - 1 and (low in (0, 1) or rows > 300)
        if not (counts_rows or ID_NAME.search(self.label)) or (values != values.round()).any():
            return ""
        return "an id" if len(pd.unique(values)) == rows else ""

    def _format(self, kind: str) -> str | None:
        if kind == "numerical":
            if self.typed is None:
                decimal, unit = self.numbers.decimal, self.unit
            else:
                decimal, unit = self.series.attrs.get(DECIMAL), ""
            return (
                f"{f'0{decimal}0' if decimal else '0'} {unit}".strip() if decimal or unit else None
            )
        if kind == "date" and self.series.dtype.kind == "M":
            return None
        if kind == "date":
            self._refuse_year_first()
            return self.dates.order
        if kind != "categorical":
            return None
        if len(self.categories) > _limits.MAX_CATEGORIES:
            raise ValueError(
                f"{place(self.series, self.name)} has {len(self.categories):,} categories, and "
                f"the limit is {_limits.MAX_CATEGORIES:,}. Make it 'text' or 'ignore' in "
                "column_types."
            )
        gaps = {
            value for value in self.found.values if isinstance(value, str) and is_missing(value)
        }
        gaps |= {""} if (self.found.codes < 0).any() else set()
        return category_format(self.categories) or word_for_nothing(self.categories, gaps)


def _is_categorical(dtype: Any) -> bool:
    """Check whether the dtype is pandas's categorical, or Arrow's counterpart."""
    return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary<")
