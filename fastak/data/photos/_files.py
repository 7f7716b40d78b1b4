"""Folders and lists of image files, as an input and as a column."""

from __future__ import annotations

import io
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data._folders import Listing, listing
from fastak.data.photos._decoding import SUFFIXES, UNREAD, ResizeOptions, suitable_size

_PATH = str | bytes | os.PathLike


class Photos(Listing):
    def suitable_size(self) -> tuple[int, int]:
        return suitable_size(self.paths)


@dataclass(frozen=True)
class PhotoColumn:
    """Photos that are decoded when indexed, a batch at a time. `shape` is that of the pixels.

    An empty path gives a black image.
    """

    paths: Sequence[str]
    framing: ResizeOptions
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> np.ndarray:
        paths = self.paths[rows] if isinstance(rows, slice) else [self.paths[i] for i in rows]
        return self.framing.read(paths).reshape(len(paths), *self.shape[1:])


@_checks.strict
def list_images(folder: str | os.PathLike[str]) -> list[str]:
    """The paths of the images in and below `folder`, in the order in which fastak reads them."""
    return listing(folder, SUFFIXES, "folder", UNREAD).paths


def locate(cell: str, folder: Path | None) -> str:
    """The file that a table's cell names, in `folder` or else the working folder; "" if none."""
    # As it is, as Windows parts it, and as macOS spells accents.
    forward = cell.replace("\\", "/")
    spellings = map(os.path.expanduser, (cell, forward, unicodedata.normalize("NFD", forward)))
    places = (os.path.join(start, path) for path in spellings for start in (folder or "", ""))
    return next(filter(os.path.isfile, places), "")


def open_photos(data: Any, name: str) -> Any:
    """A folder or a list of paths as `Photos`, and anything else as it is."""
    if isinstance(data, io.IOBase) or (isinstance(data, bytes) and b"\0" in data):
        data = [data]
    if isinstance(data, list | tuple) and data and isinstance(data[0], io.IOBase):
        data = [file.read() if isinstance(file, io.IOBase) else file for file in data]
    if isinstance(data, _PATH):
        if os.fsdecode(data).lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
            raise ValueError(
                f"{name} is a table. Read it with pandas, and pass its column of paths as x and "
                "its column of targets as y."
            )
        return Photos(**vars(listing(data, SUFFIXES, name, UNREAD)))
    items = data.to_numpy() if isinstance(data, pd.Series | pd.Index | pd.DataFrame) else data
    if isinstance(items, np.ndarray) and items.dtype.kind in "OSU" and items.ndim:
        items = items.reshape(-1).tolist() if items.size == len(items) else None
    if not isinstance(items, list | tuple) or not any(isinstance(item, _PATH) for item in items):
        return data
    for row, item in enumerate(items):
        if not isinstance(item, _PATH) or item in ("", b""):
            raise ValueError(f"{name} is a list of paths, but row {row} is {item!r:.60}.")
    # No path has a NUL, and every image file has one.
    found: list[Any] = [
        item if isinstance(item, bytes) and b"\0" in item else os.path.expanduser(os.fsdecode(item))
        for item in items
    ]
    return Photos(found, [None] * len(items))
