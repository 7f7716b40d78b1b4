"""CSV and its relatives."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastak._checks import warn
from fastak.data.tables._limits import check_columns
from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._names import ExpectedColumns
from fastak.data.tables.cells._numbers import decimals_shown
from fastak.data.tables.cells._parser import DECIMAL, UNTYPED, USUAL_DECIMAL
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
from fastak.data.tables.files._records import (
    has_regular_quoting,
    requote,
    split_cells,
    split_records,
)
from fastak.data.tables.files._separator import UNUSED, find_separator, head_of, replace_spaces

_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)
_FENCED = re.compile(rb"\s*```\w*\n")
# The spellings that a column may hold and still be cast to numbers at once. With any other of
# `MISSING`, it stays strings and is parsed value by value.
_COMMON_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"]
_COMMON_MISSING += ["?", "-", "#N/A", "\\N"]
_USUAL_DECIMALS = {b",": ".", b";": ","}
# The sample that is split in Python. A judgement, which weighs evidence against time on wide files.
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 20_000, 15
_LABEL_SAMPLE = 20_000  # rows in which every class is expected to occur; a judgement
_BLOCK_BYTES = 2**24  # parsed at a time; large, so that a wide table is not cut into many pieces


def read_delimited(
    data: bytes, name: str, naming: ExpectedColumns, options: ReadOptions
) -> pd.DataFrame:
    data = decode(data, options.get("encoding"), name).encode()
    data, sep = _prepare(data if data.endswith(b"\n") else data + b"\n", naming, options)
    check_columns(max(line.count(sep) for line in data[: 2**22].split(b"\n", 2)[:2]) + 1, name)
    records = _records(data, sep, name, options)
    filler = sep + (b' \t"' if sep != UNUSED else b" \t")
    filled = [i for i, record in enumerate(records) if record.strip(filler)]
    if not filled:
        raise ValueError(f"{name} is empty.")
    widest = max(map(len, split_cells((records[i] for i in filled[:_MIN_SAMPLE_ROWS]), sep)))
    count = min(max(_SAMPLE_CELLS // widest, _MIN_SAMPLE_ROWS), HEAD_ROWS)
    first, last = filled[0], filled[: count + (options.get("header") or 0)][-1]
    head = split_cells(records[first : last + 1], sep)
    layout = find_layout(head, name, naming, options)
    sample = [row for row in head[layout.start :] if any(row)]
    rows = [i for i in filled if i >= first + layout.start]
    if not rows:
        raise ValueError(f"{name} has a header but no rows.")

    min_width, width = _widths(layout.header, sample)
    check_columns(width, name)
    if "ragged" not in options:
        rows = _without_footer(records, rows, sep, sample, min_width, name)
    table = _parse_rows(records, rows, sep, min_width, width, name, options)
    # Rows from all over the file, since its start may be all of one kind.
    spaced = rows[:: len(rows) // count + 1] if len(rows) > count else []
    sample = sample[: len(rows)] + split_cells((records[i] for i in spaced), sep)
    columns = list(itertools.zip_longest(*sample, fillvalue=""))[:width]
    decimals = {options["decimal"]} if "decimal" in options else decimals_shown(columns)
    decimal = next(iter(decimals)) if len(decimals) == 1 else None

    known = decimal or ("." if sep == b"," and not decimals else None)
    numeric = {i for i, cells in enumerate(columns) if _is_plain(cells, known)}
    arrays: dict[int, np.ndarray | pd.Series] = {}
    for i, cells in enumerate(table.columns):
        numbers = _to_numbers(cells, known) if i in numeric else None
        arrays[i] = _to_strings(cells) if numbers is None else numbers
    frame = pd.DataFrame(arrays, copy=False)
    frame = name_columns(frame, layout.header, name, naming, options)
    frame.attrs = {UNTYPED: True, DECIMAL: decimal, USUAL_DECIMAL: _USUAL_DECIMALS.get(sep)}
    return frame


def _prepare(data: bytes, naming: ExpectedColumns, options: ReadOptions) -> tuple[bytes, bytes]:
    """The separator, and the file with what is no part of the table blanked, so lines count on."""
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


def _records(data: bytes, sep: bytes, name: str, options: ReadOptions) -> list[bytes]:
    """The file's records, with regular quoting and without their line ends."""
    if options.get("quoting") == csv.QUOTE_NONE:
        return split_records(requote(data, sep, None)[0])
    quote = options.get("quotechar", '"').encode()
    is_regular = quote == b'"' and has_regular_quoting(data, sep)
    regular, stray = (data, None) if is_regular else requote(data, sep, quote)
    records = split_records(regular)
    spans_lines = b'"' in data and len(records) < data.count(b"\n")
    if "quoting" in options or (stray is None and not spans_lines):
        return records
    # If every line is a whole row as it stands, the file was written with no quoting, and two
    # stray quotes that happen to pair up must not swallow the lines between them.
    counts = {line.count(sep) for line in data.split(b"\n") if line.strip()}
    if len(counts) == 1 and (stray is not None or sep == b"\t"):
        is_quoting = head_of(data).count(quote + sep + quote) > 2
        return records if is_quoting else split_records(requote(data, sep, None)[0])
    if len(counts) == 1 and sep != UNUSED:
        warn(
            f"{name} has a quoted cell that runs over lines which each look like a whole row. If "
            'they are rows, pass read_options={"quoting": 3}; if not, {"quoting": 0}.'
        )
    elif (
        stray is not None
        and quote not in data[stray:].lstrip()[1:]
        and (data.count(b"\n", stray) == 1)
    ):
        warn(f"The last line of {name} opens a quote and never closes it. It may be cut short.")
    return records


def _widths(header: Row | None, sample: Sequence[Row]) -> tuple[int, int]:
    """How many cells a row must have, and how many of them may hold a value."""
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
    records: list[bytes], rows: list[int], sep: bytes, sample: Sequence[Row], width: int, name: str
) -> list[int]:
    footer: list[Row] = []
    for count, i in enumerate(rows[:0:-1][:MAX_FOOTER_ROWS], 1):
        (row,) = split_cells([records[i]], sep)
        is_note = len(row) == 1 < width and (width > 2 or rows[-count - 1] < i - 1)
        if not (is_note or is_total(row, sample[: len(rows) - count])):
            break
        footer.insert(0, row)
    if footer:
        warn_of_footer(footer, name)
    return rows[: len(rows) - len(footer)]


def _parse_rows(
    records: list[bytes],
    rows: list[int],
    sep: bytes,
    min_width: int,
    width: int,
    name: str,
    options: ReadOptions,
) -> pa.Table:
    """Parse the records numbered `rows`. Those of another width are mended, skipped or refused."""

    def line(at: int) -> int:
        return sum(record.count(b"\n") + 1 for record in records[: rows[at]]) + 1

    body = [records[i] for i in rows]
    table, ragged = _parse(body, sep, width)
    if not ragged:
        return table
    policy = options.get("ragged", "error")
    skipped = set()
    for at, cells in ragged.items():
        if cells > width:
            mended, *extra = body[at].rsplit(sep, cells - width)
            fits = all(cell.strip() in (b"", b'""') for cell in extra)
        else:
            fits, mended = cells >= min_width or policy == "pad", body[at] + sep * (width - cells)
        if fits:
            body[at] = mended
        elif policy == "skip":
            skipped.add(at)
        else:
            raise ValueError(
                f"Line {line(at)} of {name} has {cells} cell(s), but the table has {width}: "
                f"{shown(body[at].decode().rstrip())}. Correct it, or pass read_options="
                '{"ragged": "skip"}, or "pad" to fill short rows with missing values.'
            )
    if len(skipped) == len(rows):
        raise ValueError(f"No row of {name} has the {width} cells of its header.")
    if skipped:
        warn(
            f"{len(skipped):,} row(s) of {name} do not have {width} cells and are skipped. "
            f"The first is line {line(min(skipped))}."
        )
    return _parse(body, sep, width)[0]


def _parse(records: list[bytes], sep: bytes, width: int) -> tuple[pa.Table, dict[int, int]]:
    """The records of `width` cells as strings, and the width of each other one, by position."""
    ragged = {}

    def leave_out(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.actual_columns
        return "skip"

    names = [str(i) for i in range(width)]
    block = max(_BLOCK_BYTES, max(map(len, records)) + 1)  # a record must fit in one
    table = pyarrow.csv.read_csv(
        pa.BufferReader(b"\n".join([*records, b""])),
        # With threads, pyarrow does not know a row's number.
        pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=sep.decode(),
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=leave_out,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return table, ragged


def _is_plain(cells: Sequence[str], decimal: str | None) -> bool:
    """Whether a sample's cells are numbers that pyarrow reads as `parse_numbers` would."""
    fraction = rf"(?:\{decimal}\d+)?(?:[eE][-+]\d+)?" if decimal else ""
    pattern = re.compile(rf"-?\d+{fraction}", re.ASCII)
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(present) and all(map(pattern.fullmatch, present))


def _to_numbers(cells: pa.ChunkedArray, decimal: str | None) -> np.ndarray | None:
    """A column as numbers, or None if a cell is no number or would lose something as one."""
    cells = pc.ascii_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(_COMMON_MISSING)), None, cells)
    # A leading zero makes a code of it, and a point that is not the decimal one may group digits.
    if pc.any(pc.match_substring_regex(cells, r"^0\d" if decimal == "." else r"^0\d|\.")).as_py():
        return None
    try:
        cells = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
        numbers = cells.cast("float64").to_numpy()
    except pa.ArrowInvalid:
        return None
    if (np.abs(numbers) >= 2**53).any():
        return None
    # Labels such as 1.1 and 1.10 differ only as text.
    first = cells[:_LABEL_SAMPLE].drop_null()
    padded = pc.any(pc.match_substring_regex(first, r"\.\d*[1-9]0+$")).as_py()
    if padded and len(first.unique()) > len(first.cast("float64").unique()):
        return None
    digits = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "+-"))
    is_whole = not cells.null_count and pc.all(digits).as_py()
    return numbers.astype("int64" if is_whole else "float64")


def _to_strings(cells: pa.ChunkedArray) -> pd.Series:
    """A column as objects, with NaN for blanks. Equal cells share one string."""
    encoded = cells.combine_chunks().dictionary_encode()
    distinct = [text.lstrip(" ") or np.nan for text in encoded.dictionary.to_pylist()]
    return pd.Series(np.array(distinct, object)[encoded.indices.to_numpy()], dtype=object)
