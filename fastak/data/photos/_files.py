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
from PIL import Image

from fastak import _checks
from fastak.data._folders import Listing, listing
from fastak.data.photos._decoding import SUFFIXES, UNREAD, ResizeOptions, suitable_size

_PATH = str | bytes | os.PathLike
_IMAGE = _PATH | io.IOBase | Image.Image | dict  # Hugging Face has a dict of "bytes" and "path"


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
    """List the paths of the images in and below `folder`, in the order that fastak reads them."""
    return listing(folder, SUFFIXES, "folder", UNREAD).paths


def locate(cell: str, folder: Path | None) -> str:
    """Find the file that a table's cell names, in `folder` or the working folder; "" if none."""
    # Try the path as written, with Windows's separators replaced, and with macOS's accents.
    forward = cell.replace("\\", "/")
    spellings = map(os.path.expanduser, (cell, forward, unicodedata.normalize("NFD", forward)))
    places = (os.path.join(start, path) for path in spellings for start in (folder or "", ""))
    return next(filter(os.path.isfile, places), "")


def image_column(data: Any) -> Any:
    """Take from a table the one column that holds images themselves, if it has just one."""
    cells = data.iloc[0].items() if isinstance(data, pd.DataFrame) and len(data) else ()
    names = [name for name, cell in cells if isinstance(cell, dict | bytes | Image.Image)]
    return data[names[0]] if len(names) == 1 else data


def open_photos(data: Any, name: str) -> Any:
    """Wrap a folder, or images as paths, bytes or objects, in `Photos`. Pass other data on."""
    if isinstance(data, _PATH) and not (isinstance(data, bytes) and b"\0" in data):
        if (path := os.fsdecode(data)).lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
            raise ValueError(
                f"{name} is a table. Read it with pandas, and pass its column of paths as x and "
                "its column of targets as y."
            )
        if not os.path.isfile(os.path.expanduser(path)):
            return Photos(**vars(listing(data, SUFFIXES, name, UNREAD)))
    items = [data] if isinstance(data, _IMAGE) else data
    items = items.to_numpy() if isinstance(items, pd.Series | pd.Index | pd.DataFrame) else items
    if isinstance(items, np.ndarray) and items.dtype.kind in "OSU" and items.ndim:
        items = items.reshape(-1).tolist() if items.size == len(items) else None
    if not isinstance(items, list | tuple) or not any(isinstance(item, _IMAGE) for item in items):
        return data
    return Photos([_source(item, row, name) for row, item in enumerate(items)], [None] * len(items))


def _source(item: Any, row: int, name: str) -> Any:
    """Reduce one image to its path, its bytes or a PIL image."""
    source = item.get("bytes") or item.get("path") if isinstance(item, dict) else item
    source = source.read() if isinstance(source, io.IOBase) else source
    # No path has a NUL, and every image file has one.
    if isinstance(source, Image.Image) or (isinstance(source, bytes) and b"\0" in source):
        return source
    if not isinstance(source, _PATH) or not source:
        raise ValueError(f"{name} is a list of paths or images, but row {row} is {item!r:.60}.")
    return os.path.expanduser(os.fsdecode(source))
