"""What separates the cells of a text file."""

from __future__ import annotations

import re
from collections import Counter

from fastak.data.tables.cells._names import ExpectedColumns, key
from fastak.data.tables.cells._numbers import is_number
from fastak.data.tables.files._records import quoted, split

# In order of preference, for a file that has several of these in every line.
_SEPARATORS = (b"\t", b";", b",", b"|")
# Untuned. How many records are sampled, and the share of them that a separator must split alike.
# A lower share would allow more titles and notes, but split one column of prose at its commas.
_RECORDS, _MIN_AGREEMENT = 60, 0.9
UNUSED = b"\x1f"  # ASCII's own separator, which stands in where a file has none to split by


def find_separator(data: bytes, naming: ExpectedColumns) -> bytes:
    """Return one of `_SEPARATORS`, a space for runs of blanks, or `UNUSED` for a single column."""
    head = head_of(data)
    lines = [row[0] for row in split(head, UNUSED, _RECORDS) if row[0]]
    if not lines or any([key(lines[0])] == [*map(key, names)] for names in naming.layouts):
        return UNUSED
    best, best_score = UNUSED, (0.0, False)
    for sep in _SEPARATORS:
        if sep not in head:
            continue
        rows = [row for row in split(head, sep, _RECORDS) if any(row)]
        widths = [len(row) for row in rows]
        if not (counts := Counter(width for width in widths if width > 1)):
            continue
        width = max(counts, key=lambda w: (counts[w], w))
        share = counts[width] / (len(widths) - widths.index(width))
        if widths[0] == 1 and sep == b"," and all(map(is_number, lines[1:])):
            continue  # one column with decimal commas
        is_table = (share >= _MIN_AGREEMENT and counts[width] >= min(len(widths) / 3, 3)) or (
            1 not in naming.widths and (widths[0] > 1 or (width > 2 and share > 0.6))
        )
        # Rows one cell off, as after a trailing separator, count for half.
        agreeing = counts[width] + (counts[width - 1] + counts[width + 1]) / 2
        score = (agreeing / len(widths), width in naming.widths)
        if is_table and score > best_score:
            best, best_score = sep, score
    if best_score[0] < _MIN_AGREEMENT and _is_spaced(lines, naming):
        return b" "
    return best


def head_of(data: bytes) -> bytes:
    """Return the first whole lines: enough to judge by, and few enough to split in Python."""
    stop = 0
    for count in range(400):
        stop = data.find(b"\n", stop) + 1 or len(data)
        if stop > 2**17 and count > 8:
            break
    return data[:stop]


def _is_spaced(lines: list[str], naming: ExpectedColumns) -> bool:
    """Check whether lines hold aligned numbers or, given two names, a number and then a text."""
    rows = [line.split() for line in lines]
    body = rows[1:] or rows
    if len({*map(len, rows)}) == 1 < len(rows[0]) and naming.widths != {1}:
        cells = [cell for row in body for cell in row]
        if sum(map(is_number, cells)) > len(cells) / 2:
            return True
    return 2 in naming.widths and all(len(row) > 1 and is_number(row[0]) for row in body)


def replace_spaces(data: bytes, naming: ExpectedColumns) -> bytes:
    """Replace runs of blanks with `UNUSED`. Given two names, the second column takes the rest."""
    lines = data.split(b"\n")
    if 2 in naming.widths and {len(line.split()) for line in lines[:_RECORDS]} - {
        0,
        *naming.widths,
    }:
        return b"\n".join(UNUSED.join(map(quoted, line.split(None, 1))) for line in lines)
    cell = re.compile(rb'"(?:[^"]|"")*+"(?!\S)|\S+')
    return b"\n".join(UNUSED.join(cell.findall(line)) for line in lines)
