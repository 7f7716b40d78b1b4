"""Strings as rows of bytes, without the memory that padding them all would take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_MAX_BYTES = (1 << 31) - (1 << 20)  # the device counts in int32


@dataclass(frozen=True)
class StringColumn:
    """Strings, each stored once. Indexing gives `width` bytes of UTF-8, padded with zeros.

    Attributes:
        codes: For each cell, the number of its string.
        pool: The distinct strings end to end, and then `width` zeros.
        offsets: Where each string starts in the pool, and where the last one ends.
    """

    codes: np.ndarray
    pool: np.ndarray
    offsets: np.ndarray
    width: int

    @classmethod
    def pack(
        cls,
        columns: Sequence[tuple[np.ndarray, Sequence[str]]],
        widths: Sequence[int],
        characters: int,
    ) -> StringColumn:
        """Pack columns that each come as codes, with -1 for a missing value, and their strings.

        Strings are cut to a length of `characters`. The width is the first of `widths` that is
        enough, so that few shapes get compiled.
        """
        strings = [value for _, values in columns for value in values]
        _check_size(np.fromiter(map(len, strings), "int64").clip(None, characters).sum())
        pool, ends = bytearray(), [0, 0]
        for value in strings:
            pool += value[:characters].replace("\0", " ").encode(errors="replace")[: widths[-1]]
            ends.append(len(pool))
            if ends[-1] > _MAX_BYTES:
                break
        firsts = np.cumsum([1, *(len(values) for _, values in columns)])
        codes = [
            np.where(c < 0, 0, c + firsts[n]).astype("uint32") for n, (c, _) in enumerate(columns)
        ]
        offsets = _offsets(np.array(ends))
        width = next(width for width in widths if width >= np.diff(offsets).max())
        pool += bytes(width)
        return cls(np.stack(codes, axis=1), np.frombuffer(pool, "uint8"), offsets, width)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.codes.shape, self.width)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> np.ndarray:
        codes = self.codes[rows]
        starts = self.offsets[codes]
        lengths = (self.offsets[codes + 1] - starts).astype("int32")
        present = np.arange(self.width, dtype="int32") < lengths[..., None]
        return sliding_window_view(self.pool, self.width)[starts] * present

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row, in bytes."""
        return np.diff(self.offsets.astype("int64"))[self.codes].reshape(len(self), -1).sum(axis=1)

    def followed_by(self, other: StringColumn) -> StringColumn:
        end, width = int(self.offsets[-1]), max(self.width, other.width)
        return StringColumn(
            np.concatenate([self.codes, other.codes + np.uint32(len(self.offsets) - 1)]),
            np.concatenate([self.pool[:end], other.pool, np.zeros(width - other.width, "uint8")]),
            _offsets(np.concatenate([self.offsets[:-1], other.offsets.astype("int64") + end])),
            width,
        )


def _offsets(offsets: np.ndarray) -> np.ndarray:
    _check_size(offsets[-1])
    return offsets.astype("uint32")


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(
            f"The distinct strings of one input take {size / 1e9:.2f} GB or more, and the limit is "
            f"{_MAX_BYTES / 1e9:.2f}. Pass fewer rows, or lower max_length."
        )
