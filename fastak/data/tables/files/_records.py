"""Quoting in a delimited file, and splitting it into records.

A CSV parser lets a stray quote swallow whole lines in silence, so quoting is made regular here
before pyarrow sees the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from fastak.data.tables.cells._values import clean


def _cell_pattern(sep: bytes, quote: bytes = b'"') -> re.Pattern[bytes]:
    """One cell: its inside if it is properly quoted, else all of it; and what ends it."""
    s, q = re.escape(sep), re.escape(quote)
    quoted = b" *+%b((?:[^%b]++|%b%b)*+)%b *+" % (q, q, q, q, q)
    return re.compile(b"(?:%b|([^%b\n]*+))(%b|\n|\\Z)" % (quoted, s, s))


def split(data: bytes, sep: bytes, limit: int) -> list[list[str]]:
    """The cells of the first `limit` records."""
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
    """The file with regular quoting, and the offset of the first quote that opens no cell.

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


def has_regular_quoting(data: bytes, sep: bytes) -> bool:
    """Whether every quote opens a cell, closes one, or is doubled inside one."""
    edge = b"%b\n" % re.escape(sep)
    cell = b'(?<![^%b])(?:"[^"]*+")++(?=[%b])' % (edge, edge)
    return b'"' not in data or bool(re.fullmatch(b'(?:[^"]*+%b)*+[^"]*+' % cell, data))


def split_records(data: bytes) -> list[bytes]:
    """The lines of a file with regular quoting. A line end inside quotes splits nothing."""
    lines = data.split(b"\n")[:-1]
    if b'"' not in data:
        return lines
    records, start, quotes = [], 0, 0
    for stop, line in enumerate(lines, 1):
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            records.append(b"\n".join(lines[start:stop]))
            start = stop
    return records


def split_cells(records: Iterable[bytes], sep: bytes) -> list[list[str]]:
    return split(b"\n".join([*records, b""]), sep, -1)
