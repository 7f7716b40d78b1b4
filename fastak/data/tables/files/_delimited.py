"""CSV and its relatives."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak._checks import ignoring, warn
from fastak.data.tables._limits import check_columns
from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._names import ExpectedColumns, key
from fastak.data.tables.cells._numbers import decimals_shown
from fastak.data.tables.cells._parser import ALL_ROWS, DECIMAL, UNTYPED, USUAL_DECIMAL
from fastak.data.tables.cells._values import is_missing, shown
from fastak.data.tables.files._encoding import decode
from fastak.data.tables.files._layout import (
    HEAD_ROWS,
    MAX_FOOTER_ROWS,
    Row,
    find_layout,
    is_total,
    name_columns,
    warn_of_footer,
)
from fastak.data.tables.files._records import Records, requote, split
from fastak.data.tables.files._separator import UNUSED, find_separator, head_of, replace_spaces

_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)
_FENCED = re.compile(rb"\s*```\w*\n")
# The spellings that a column may hold and still be read as numbers at once. With any other of
# `MISSING`, it stays strings and is parsed value by value.
_COMMON_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"]
_COMMON_MISSING += ["?", "-", "#N/A", "\\N"]
_USUAL_DECIMALS = {b",": ".", b";": ","}
# Untuned. The size of the sample that is split in Python: evidence against time on wide files.
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 20_000, 15


def read_delimited(
    data: bytes, name: str, naming: ExpectedColumns, options: ReadOptions
) -> pd.DataFrame:
    data = decode(data, options.get("encoding"), name).encode()
    data, sep = _prepare(data if data.endswith(b"\n") else data + b"\n", naming, options)
    check_columns(max(line.count(sep) for line in data[: 2**22].split(b"\n", 2)[:2]) + 1, name)
    records = _scan(data, sep, name, options)
    blank = records.blank(sep, b' \t"' if sep != UNUSED else b" \t")
    filled = np.flatnonzero(~blank)
    if not filled.size:
        raise ValueError(f"{name} is empty.")
    count = np.clip(_SAMPLE_CELLS // records.widths.max(), _MIN_SAMPLE_ROWS, HEAD_ROWS)
    first, last = filled[0], filled[: count + (options.get("header") or 0)][-1]
    head = split(records.data[records.bounds[first] : records.bounds[last + 1]], sep, -1)
    layout = find_layout(head, name, naming, options)
    sample = [row for row in head[layout.start :] if any(row)]
    rows = filled[filled >= first + layout.start]
    if not rows.size:
        raise ValueError(f"{name} has a header but no rows.")

    min_width, width = _widths(layout.header, sample)
    check_columns(width, name)
    if "ragged" not in options:
        rows = _without_footer(records, rows, sep, sample, min_width, name)
    body, kept = _regular_body(records, rows, sep, min_width, width, name, options)
    # Rows from all over the file, since its start may be all of one kind.
    spaced = rows[:: len(rows) // count + 1] if len(rows) > count else rows[:0]
    sample = sample[: len(rows)] + split(b"".join(records[i] for i in spaced), sep, -1)
    columns = list(itertools.zip_longest(*sample, fillvalue=""))[:width]
    decimals = {options["decimal"]} if "decimal" in options else decimals_shown(columns)
    decimal = next(iter(decimals)) if len(decimals) == 1 else None

    known = decimal or ("." if sep == b"," and not decimals else None)
    unsafe = records.zeros | (set() if known else records.points)
    labels = layout.header or next((own for own in naming.layouts if len(own) == width), ())
    unsafe |= {i for i, label in enumerate(labels) if key(label) in map(key, naming.identifiers)}
    numeric = {i for i, cells in enumerate(columns) if i not in unsafe and _is_plain(cells, known)}
    frame = _parse(body, sep, width, numeric, known or ".")
    places = _places(records, blank, first + layout.start, width)
    frame.index = pd.Index(places[kept])
    frame = name_columns(frame, layout.header, name, naming, options)
    frame.attrs = {UNTYPED: True, DECIMAL: decimal, USUAL_DECIMAL: _USUAL_DECIMALS.get(sep)}
    frame.attrs[ALL_ROWS] = int(places[-1]) + 1
    return frame


def _places(records: Records, blank: np.ndarray, start: int, width: int) -> np.ndarray:
    """Number the table's rows among the records. An empty line is a row only in one column."""
    is_row = (records.widths > 1) | ~blank
    if width == 1 and not (blank[:-1] | blank[1:]).all():  # unless the file is double-spaced
        is_row[:] = True
    is_row[:start] = False
    return np.cumsum(is_row) - 1


def _prepare(data: bytes, naming: ExpectedColumns, options: ReadOptions) -> tuple[bytes, bytes]:
    """Return the file with non-table lines blanked, keeping line numbers, and its separator."""
    if skip := options.get("skiprows"):
        lines = data.split(b"\n", skip)
        data = b"\n" * (len(lines) - 1) + lines[-1]
    if (fence := _FENCED.match(data)) and data.rstrip().endswith(b"\n```"):
        data = b"\n" * fence[0].count(b"\n") + data[fence.end() :].rstrip().removesuffix(b"```")
    sep = options.get("sep", "").encode()
    if declared := _SEP_LINE.match(data):
        sep, data = sep or declared[1], data[declared.end() - 1 :]
    sep = sep or find_separator(data.lstrip(b"\n"), naming)
    return (replace_spaces(data, naming), UNUSED) if sep == b" " else (data, sep)


def _scan(data: bytes, sep: bytes, name: str, options: ReadOptions) -> Records:
    def scan(text: bytes) -> Records | None:
        return Records.scan(text, sep, find_points=sep != b",")

    def mend(quote: bytes | None) -> tuple[Records, int | None]:
        text, stray = requote(data, sep, quote)
        records = scan(text)
        assert records is not None
        return records, stray

    if options.get("quoting") == csv.QUOTE_NONE:
        return mend(None)[0]
    quote = options.get("quotechar", '"').encode()
    records, stray = scan(data) if quote == b'"' else None, None
    if records is None:
        records, stray = mend(quote)
    spans_lines = b'"' in data and len(records) < data.count(b"\n")
    if "quoting" in options or (stray is None and not spans_lines):
        return records
    # If every line is a whole row as it stands, the file was written with no quoting, and two
    # stray quotes that happen to pair up must not swallow the lines between them.
    counts = {line.count(sep) for line in data.split(b"\n") if line.strip()}
    if len(counts) == 1 and (stray is not None or sep == b"\t"):
        is_quoting = head_of(data).count(quote + sep + quote) > 2
        return records if is_quoting else mend(None)[0]
    if len(counts) == 1 and sep != UNUSED:
        raise ValueError(
            f"{name} has a quoted cell that runs over lines which each look like a whole row. If "
            'they are rows, pass read_options={"quoting": 3}; if not, {"quoting": 0}.'
        )
    if (
        stray is not None
        and quote not in data[stray:].lstrip()[1:]
        and (data.count(b"\n", stray) == 1)
    ):
        warn(f"The last line of {name} opens a quote and never closes it. It may be cut short.")
    return records


def _widths(header: Row | None, sample: Sequence[Row]) -> tuple[int, int]:
    """Return how many cells a row must have, and how many of them may hold a value."""
    usual = Counter(map(len, sample)).most_common(1)[0][0] if sample else 1
    if header is None:
        return usual, usual
    named = _extent(header)
    # A value past the last name is a column only if it is usual; else it shows a shifted row.
    reach = sorted(map(_extent, sample))[len(sample) // 2] if sample else 0
    return named, max(named, min(reach, len(header)))


def _extent(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _without_footer(
    records: Records, rows: np.ndarray, sep: bytes, sample: Sequence[Row], width: int, name: str
) -> np.ndarray:
    footer: list[Row] = []
    for count, i in enumerate(rows[:0:-1][:MAX_FOOTER_ROWS], 1):
        row = split(records[i], sep, 1)[0]
        is_note = len(row) == 1 < width and (width > 2 or rows[-count - 1] < i - 1)
        if not (is_note or is_total(row, sample[: len(rows) - count])):
            break
        footer.insert(0, row)
    if footer:
        warn_of_footer(footer, name)
    return rows[: len(rows) - len(footer)]


def _regular_body(
    records: Records,
    rows: np.ndarray,
    sep: bytes,
    min_width: int,
    width: int,
    name: str,
    options: ReadOptions,
) -> tuple[bytes, np.ndarray]:
    """Join the given records, each with `width` cells. Also return the records not skipped."""
    policy = options.get("ragged", "error")
    mended: dict[int, bytes] = {}
    skipped = []
    odd = rows[records.widths[rows] != width]
    for i, cells in zip(odd.tolist(), records.widths[odd].tolist(), strict=True):
        record = records[i][:-1]
        if cells > width:
            start, *extra = record.rsplit(sep, cells - width)
            fits, record = all(cell.strip() in (b"", b'""') for cell in extra), start
        else:
            fits, record = cells >= min_width or policy == "pad", record + sep * (width - cells)
        if not fits and policy != "skip":
            raise ValueError(
                f"Line {records.line(i)} of {name} has {cells} cell(s), but the table has {width}: "
                f"{shown(records[i].decode().rstrip())}. Correct it, or pass read_options="
                '{"ragged": "skip"}, or "pad" to fill short rows with missing values.'
            )
        mended[i] = record + b"\n" if fits else b""
        if not fits:
            skipped.append(i)
    if len(skipped) == len(rows):
        raise ValueError(f"No row of {name} has the {width} cells of its header.")
    if skipped:
        warn(
            f"{len(skipped):,} row(s) of {name} do not have {width} cells and are skipped. "
            f"The first is line {records.line(skipped[0])}."
        )
    # Unbroken runs of good records are taken whole.
    changed = np.isin(rows, odd)
    breaks = np.flatnonzero((np.diff(rows) != 1) | changed[1:] | changed[:-1]) + 1
    firsts, lasts = rows[np.append(0, breaks)].tolist(), rows[np.append(breaks - 1, -1)].tolist()
    view, bounds = memoryview(records.data), records.bounds
    return b"".join(
        mended[a] if a in mended else view[bounds[a] : bounds[b + 1]]
        for a, b in zip(firsts, lasts, strict=True)
    ), rows[~np.isin(rows, skipped)]


def _is_plain(cells: Sequence[str], decimal: str | None) -> bool:
    """Check whether the cells are numbers that pandas reads as the converters would."""
    fraction = rf"(?:\{decimal}\d+)?(?:[eE][-+]\d+)?" if decimal else ""
    pattern = re.compile(rf"-?\d+{fraction}", re.ASCII)
    present = [cell for cell in cells if not is_missing(cell)]
    # Labels such as 1.1 and 1.10 differ only as text. No program writes numbers both ways.
    places = [cell.partition(decimal or ".")[2] for cell in present]
    if len(set(map(len, places)) - {0}) > 1 and any(re.fullmatch(r"\d+0", p) for p in places):
        return False
    return bool(present) and all(map(pattern.fullmatch, present))


def _parse(body: bytes, sep: bytes, width: int, numeric: set[int], decimal: str) -> pd.DataFrame:
    """Parse cells as strings, except in `numeric` columns that are numbers all the way down."""

    def read(columns: Sequence[int], numbers: set[int]) -> pd.DataFrame:
        missing: Any = {i: _COMMON_MISSING if i in numbers else [""] for i in columns}
        return pd.read_csv(
            io.BytesIO(body),
            sep=sep.decode(),
            header=None,
            names=list(range(width)),
            usecols=list(columns),
            dtype={i: object for i in columns if i not in numbers},
            na_values=missing,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            decimal=decimal,
            engine="c",
        )

    with ignoring(category=pd.errors.DtypeWarning):  # such columns are read again
        frame = read(range(width), numeric)
    if again := [i for i in sorted(numeric) if not _is_exact(frame[i].to_numpy())]:
        strings = read(again, set())
        for i in again:
            frame[i] = strings[i]
    return frame


def _is_exact(values: np.ndarray) -> bool:
    return values.dtype.kind in "if" and not (np.abs(values) >= 2**53).any()
