"""Free text as an input."""

from __future__ import annotations

import dataclasses
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._sources import ColumnData
from fastak.data.columns._strings import StringColumn
from fastak.data.specs._base import InputSpec, TensorLayout
from fastak.data.specs._language import language_of
from fastak.data.specs._surprise import is_surprising
from fastak.data.tables import Column, ColumnConverter, is_path, read_table, select
from fastak.layers import LONERS, SPACES

LONGEST = 65_536  # characters; the most that max_length may be
# Untuned. Without max_length: the share of texts read whole, and the cap on their length, which is
# the larger of a number of characters and a multiple of the mean length. Every text is padded to
# that length, so a few long texts would slow down all.
_COVERAGE, _DEFAULT_MAX_LENGTH, _MAX_PADDING = 0.99, 4096, 3
_SAMPLE_CHARACTERS = 2_000_000  # in which words are counted; untuned, and bounds the time
_CHECKED_CHARACTERS = 300_000  # in which cut texts are counted; untuned, and bounds the time


def _class_of(ranges: Sequence[tuple[int, int]]) -> str:
    return "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges)


# Splits as the `Words` layer does, closely enough to size the layers that follow it.
_WORD = re.compile(f"[^{_class_of((*SPACES, *LONERS))}]+|[^{_class_of(SPACES)}]")

Texts = tuple[np.ndarray, Sequence[str]]  # as `ColumnConverter.strings` gives them


@dataclass(frozen=True)
class TextStats:
    """How much of each text is read.

    Attributes:
        characters: The length at which a text is cut.
        words: The most words that are read of a text.
        vocabulary: About how many words there are to learn.
        asked: The user chose the length, and so is not warned of it.
        typical: The mean number of words that are read.
        language: As `language_of` gives it.
    """

    characters: int
    words: int
    vocabulary: int
    asked: bool = False
    typical: int = 0
    language: str = ""

    @classmethod
    def of(cls, texts: Texts, max_length: int | None) -> TextStats:
        """Measure the texts. Without `max_length`, the limits cover 99 texts in 100."""
        codes, values = texts
        codes = np.random.default_rng(0).permutation(codes[codes >= 0])
        lengths = np.array([*map(len, values), 0])[codes if len(codes) else [-1]]
        most = max(_DEFAULT_MAX_LENGTH, _MAX_PADDING * int(lengths.mean()))
        characters = max_length or min(_covering_length(lengths, _COVERAGE, 32, 64), most, LONGEST)
        sampled = np.searchsorted(np.cumsum(np.minimum(lengths, characters)), _SAMPLE_CHARACTERS)
        split = [_WORD.findall(values[code][:characters].lower()) for code in codes[:sampled]]
        words = _covering_length([*map(len, split), 0], 1.0 if max_length else _COVERAGE, 8, 16)
        counts = Counter(word for text in split for word in text)
        repeated = sum(count > 1 for count in counts.values())
        growth = math.sqrt(max(len(codes), 1) / max(len(split), 1))  # Heaps's law
        vocabulary = math.ceil(max(repeated * growth, 32))
        typical = math.ceil(counts.total() / max(len(split), 1))
        sizes = characters, min(words, characters), vocabulary
        return cls(*sizes, bool(max_length), typical, language_of(counts))

    def following(self, earlier: TextStats) -> TextStats:
        return dataclasses.replace(self, language=earlier.language)

    def pack(self, texts: Texts, name: str) -> StringColumn:
        if not self.asked:
            self._warn_if_cut(texts, name)
        widths = [n * self.characters for n in (1, 2, 3, 4)]
        packed = StringColumn.pack([texts], widths, self.characters)
        return dataclasses.replace(packed, codes=packed.codes[:, 0])

    def _warn_if_cut(self, texts: Texts, name: str) -> None:
        """Warn if clearly more texts are cut than the two limits cut in training."""
        codes, expected = texts[0][texts[0] >= 0], 2 * (1 - _COVERAGE)
        most = max(_CHECKED_CHARACTERS // self.characters, 1)
        sample = [texts[1][code] for code in codes[:: len(codes) // most + 1]]
        unread = [len(text) - self._characters_read(text) for text in sample]
        cut = sum(map(bool, unread))
        if cut > 2 * expected * len(sample) and is_surprising(cut, len(sample), expected):
            _checks.warn(
                f"{cut / len(sample):.0%} of the texts in {name} are cut at {self.characters:,} "
                f"characters or {self.words:,} words, which leaves "
                f"{sum(unread) / sum(map(len, sample)):.0%} of all their characters unread. To "
                "read more, train on such texts, or with a larger max_length in a text task."
            )

    def _characters_read(self, text: str) -> int:
        if len(text) <= self.words:
            return len(text)
        beyond = itertools.islice(_WORD.finditer(text, 0, self.characters), self.words, None)
        return next((word.start() for word in beyond), min(len(text), self.characters))


@dataclass(frozen=True)
class TextSpec(InputSpec):
    """One text a row. `column` is the column's name, if the texts came from a table."""

    kind: ClassVar[str] = "text"
    extent: TextStats
    column: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.extent, dict):
            object.__setattr__(self, "extent", TextStats(**self.extent))

    @classmethod
    def infer(cls, data: Any, name: str, max_length: int | None, chosen: Any = None) -> TextSpec:
        """Infer the spec from the texts. `chosen` is the user's `text_column`."""
        if chosen is not None:
            if not isinstance(data, pd.DataFrame):
                raise ValueError(f"text_column={chosen!r}, but {name} is no table. Leave it unset.")
            data = select(data, [chosen], name)[0].to_frame()
        series = _series(data, name, None)
        texts = _texts(series, name)
        if (texts[0] < 0).all():
            raise ValueError(f"Every text in {name} is empty or missing.")
        column = series.name if isinstance(data, pd.DataFrame) else None
        return cls(TextStats.of(texts, max_length), None if column is None else str(column))

    @property
    def parts(self) -> dict[str, TensorLayout]:
        return {"": ((None,), "uint8")}

    @property
    def row_ranks(self) -> tuple[int, ...]:
        return (0,)

    def open(self, data: Any, name: str) -> Any:
        return open_text(data, name)

    def encode(self, data: Any, name: str) -> ColumnData:
        texts = _texts(_series(open_text(data, name, every_row=True), name, self.column), name)
        return self.extent.pack(texts, name)

    def following(self, earlier: Any) -> TextSpec:
        return dataclasses.replace(self, extent=self.extent.following(earlier.extent))

    def summary(self) -> str:
        return f"texts cut at {self.extent.characters:,} characters"


def open_text(data: Any, name: str, **how: Any) -> Any:
    """Read a file or a table as a DataFrame, and return anything else as it is."""
    if isinstance(data, str | bytes):
        try:
            return read_table(data, name, **how)
        except (OSError, TypeError):
            raise TypeError(
                f"{name} must be a list of texts or a table's path, but is one string that names "
                f"no file. For one text, pass [{name}]."
            ) from None
    is_table = is_path(data) or isinstance(data, pd.DataFrame | io.IOBase)
    return read_table(data, name, **how) if is_table else data


def _series(data: Any, name: str, column: str | None) -> pd.Series:
    if isinstance(data, pd.DataFrame):
        if data.shape[1] == 1:
            return data.iloc[:, 0]
        if column is not None:
            return select(data, [column], name)[0]
        raise ValueError(
            f"{name} must hold one text a row, but has the columns {list(data.columns)[:10]}. "
            "Name one in text_column=, or use a StructuredData task, which reads them all."
        )
    if not isinstance(data, list | tuple | np.ndarray | pd.Series | pd.Index):
        raise TypeError(f"{name} must be a list, array or Series of texts, not {type(data)}.")
    # As objects, since a string dtype would give every text the room of the longest.
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"{name} must hold one text a row, but has shape {array.shape}.")
    if not len(array):
        raise ValueError(f"{name} has no rows.")
    return pd.Series(array.reshape(-1), dtype=object)


def _texts(series: pd.Series, name: str) -> Texts:
    cells = series[series.notna()]
    if len(cells) and not any(isinstance(cell, str | bytes) for cell in cells):
        raise TypeError(
            f"{name} must hold strings or UTF-8 bytes, but row {cells.index[0]} is "
            f"{cells.iloc[0]!r}. Pass the texts as they are: the model splits them itself."
        )
    return ColumnConverter().strings(series, Column(str(series.name or name), "text"), name)


def _covering_length(lengths: Any, share: float, multiple: int, minimum: int) -> int:
    covered = int(np.quantile(lengths, share, method="lower"))
    return max(-(-covered // multiple) * multiple, minimum)
