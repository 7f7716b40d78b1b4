"""Where the records of a delimited file start, and how many cells each has.

pandas pads short rows and lets a stray quote swallow whole lines, both in silence, so the
structure is checked here and pandas gets only what is regular.

pyarrow's reader can report ragged rows too, but keeping stray quotes and codes safe with it took
twice as long.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastak.data.tables.cells._values import clean

_BLOCK = 2**20
_NEWLINE, _QUOTE, _SPACE, _ZERO, _POINT = b'\n" 0.'


def _cell_pattern(sep: bytes, quote: bytes = b'"') -> re.Pattern[bytes]:
    """Compile a pattern for one cell: its inside if properly quoted, else all; and its end."""
    s, q = re.escape(sep), re.escape(quote)
    quoted = b" *+%b((?:[^%b]++|%b%b)*+)%b *+" % (q, q, q, q, q)
    return re.compile(b"(?:%b|([^%b\n]*+))(%b|\n|\\Z)" % (quoted, s, s))


def split(data: bytes, sep: bytes, limit: int) -> list[list[str]]:
    """Return the cells of the first `limit` records."""
    rows: list[list[str]] = []
    row: list[str] = []
    for found in _cell_pattern(sep).finditer(data):
        if not found[3]:
            break
        cell = found[2] if found[1] is None else found[1].replace(b'""', b'"')
        row.append(clean(cell.decode(errors="replace")))
        if found[3] == b"\n":
            rows.append(row)
            row = []
            if len(rows) == limit:
                break
    return rows


def quoted(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"'


def requote(data: bytes, sep: bytes, quote: bytes | None) -> tuple[bytes, int | None]:
    """Return the file with regular quoting, and the offset of the first stray opening quote.

    With no `quote`, every quote is part of its cell.
    """
    parts, position, stray = [], 0, None
    pattern = _cell_pattern(sep, quote or b"\0")
    quotes = re.compile(b'["%b]' % re.escape(quote or b'"'))
    while opening := quotes.search(data, position):
        start = 1 + max(
            data.rfind(sep, position, opening.start()),
            data.rfind(b"\n", position, opening.start()),
            position - 1,
        )
        found = pattern.match(data, start)
        assert found is not None
        cell = found[2]
        if cell is None:
            cell = found[1].replace(2 * opening[0], opening[0]) if opening[0] == quote else found[1]
        elif stray is None and cell.lstrip().startswith(quote or b"\0"):
            stray = start
        parts += [data[position:start], quoted(cell), found[3]]
        position = found.end()
    return b"".join([*parts, data[position:]]), stray


@dataclass(frozen=True)
class Records:
    """The records of a file with regular quoting.

    Attributes:
        bounds: Record `i` is `data[bounds[i] : bounds[i + 1]]`, with its line end.
        zeros: The columns in which a cell starts like "007".
        points: The columns in which a cell has a point, if that was asked for.
    """

    data: bytes
    bounds: np.ndarray
    widths: np.ndarray
    zeros: set[int]
    points: set[int]

    @classmethod
    def scan(cls, data: bytes, sep: bytes, find_points: bool) -> Records | None:
        """Find the records in `data`. Return None if the quoting is not regular."""
        bounds, widths, zeros, points = [np.zeros(1, "int64")], [], set(), set()
        for start, stop in _blocks(data):
            block = np.frombuffer(data, "uint8", stop - start, start)
            edges = (block == sep[0]) | (block == _NEWLINE)
            before = edges | (block == _SPACE)
            if data.find(b'"', start, stop) >= 0:
                quotes = block == _QUOTE
                if not _is_regular(np.flatnonzero(quotes), edges | quotes):
                    return None
                edges &= ~np.logical_xor.accumulate(quotes)
                before |= quotes
            ends = np.flatnonzero(edges)
            last = np.flatnonzero(block[ends] == _NEWLINE)
            bounds.append(start + ends[last] + 1)
            widths.append(np.diff(last, prepend=-1))
            # The block ends in a line end, so rolling puts one before its first byte.
            padded = np.roll(before, 1) & (block == _ZERO) & (np.roll(block, -1) - _ZERO < 10)
            zeros |= _columns(padded, ends, last)
            if find_points:
                points |= _columns(block == _POINT, ends, last)
        return cls(data, np.concatenate(bounds), np.concatenate(widths), zeros, points)

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, i: int) -> bytes:
        return self.data[self.bounds[i] : self.bounds[i + 1]]

    def line(self, i: int) -> int:
        return self.data.count(b"\n", 0, self.bounds[i]) + 1

    def blank(self, sep: bytes, filler: bytes) -> np.ndarray:
        """Mark the records that hold nothing but separators and `filler`."""
        empty = re.compile(b"[%b]*+\n" % re.escape(sep + filler))
        starts = self.bounds[:-1]
        blank = np.isin(np.frombuffer(self.data, "uint8")[starts], list(sep + filler + b"\n"))
        rows = np.flatnonzero(blank)
        spans = zip(starts[rows].tolist(), self.bounds[rows + 1].tolist(), strict=True)
        blank[rows] = [empty.fullmatch(self.data, *span) is not None for span in spans]
        return blank


def _blocks(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the bounds of runs of whole records, small enough for the processor's cache."""
    start = 0
    while start < len(data):
        stop = data.find(b"\n", start + _BLOCK) + 1 or len(data)
        quotes = data.count(b'"', start, stop)
        while quotes % 2 and stop < len(data):
            closing = data.find(b'"', stop)
            further = len(data) if closing < 0 else data.find(b"\n", closing) + 1
            quotes, stop = quotes + data.count(b'"', stop, further), further
        yield start, stop
        start = stop


def _is_regular(quotes: np.ndarray, border: np.ndarray) -> bool:
    """Check whether quotes open and close in turn, each at a cell's edge or beside its double."""
    return len(quotes) % 2 == 0 and bool(
        border[quotes[::2] - 1].all() and border[quotes[1::2] + 1].all()
    )


def _columns(flagged: np.ndarray, ends: np.ndarray, last: np.ndarray) -> set[int]:
    cells = np.searchsorted(ends, np.flatnonzero(flagged))
    firsts = np.concatenate([[0], last + 1])
    return set(np.unique(cells - firsts[np.searchsorted(last, cells)]).tolist())
