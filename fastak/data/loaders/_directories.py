"""AutoKeras's two loaders of class folders."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from fastak import _checks
from fastak.data._folders import Listing, listing
from fastak.data.photos import ResizeOptions
from fastak.data.photos._decoding import SUFFIXES, UNREAD
from fastak.data.tables.files._encoding import decode

_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}
_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "nearest": Image.Resampling.NEAREST,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
    "lanczos3": Image.Resampling.LANCZOS,
    "lanczos5": Image.Resampling.LANCZOS,
    "gaussian": Image.Resampling.HAMMING,
    "mitchellcubic": Image.Resampling.BICUBIC,
}

Load = Callable[[Sequence[str]], np.ndarray]


class FolderDataset(keras.utils.PyDataset):
    """Batches of `(contents, labels)`, read when they are asked for and always in one order.

    Attributes:
        file_paths: The files, in that order.
        class_names: The classes of the whole folder, sorted.
    """

    def __init__(self, files: Listing, class_names: list[str], batch_size: int, load: Load) -> None:
        super().__init__()
        self.file_paths, self._labels = files.paths, files.labels
        self.class_names, self.batch_size, self._load = class_names, batch_size, load

    def __len__(self) -> int:
        return math.ceil(len(self.file_paths) / self.batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        start = range(len(self))[index] * self.batch_size
        rows = slice(start, start + self.batch_size)
        return self._load(self.file_paths[rows]), np.array(self._labels[rows], object)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def take(self, count: int) -> FolderDataset:
        """Return the first `count` batches."""
        return self._part(slice(count * self.batch_size))

    def skip(self, count: int) -> FolderDataset:
        """Return all but the first `count` batches."""
        return self._part(slice(count * self.batch_size, None))

    def _part(self, rows: slice) -> FolderDataset:
        files = Listing(self.file_paths[rows], self._labels[rows])
        return FolderDataset(files, self.class_names, self.batch_size, self._load)


@_checks.strict
def image_dataset_from_directory(
    directory: str | os.PathLike[str],
    batch_size: int = 32,
    color_mode: str = "rgb",
    image_size: int | tuple[int, int] = (256, 256),
    interpolation: str = "bilinear",
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
) -> FolderDataset:
    """Load batches of uint8 images, stretched to `image_size` and labelled by their folders.

    `fit` also takes the folder itself, and then keeps the photos' proportions.

    Args:
        color_mode: "rgb", "grayscale" or "rgba".
        validation_split: The share of the files in the `subset` "validation", as opposed to
            "training". The two calls need the same `seed`.
    """
    _checks.one_of("color_mode", color_mode, _CHANNELS)
    _checks.one_of("interpolation", interpolation, _FILTERS)
    resize = ResizeOptions(
        *_checks.size("image_size", image_size),
        _CHANNELS[color_mode],
        "stretch",
        _FILTERS[interpolation],
    )
    files = listing(directory, SUFFIXES, "directory", UNREAD)
    return _dataset(files, resize.read, batch_size, shuffle, seed, validation_split, subset)


@_checks.strict
def text_dataset_from_directory(
    directory: str | os.PathLike[str],
    batch_size: int = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
) -> FolderDataset:
    """Load batches of labelled texts from `.txt` files, cut at `max_length` characters.

    The other arguments are as for `image_dataset_from_directory`.
    """
    _checks.integer("max_length", max_length)

    def load(paths: Sequence[str]) -> np.ndarray:
        texts = (decode(Path(path).read_bytes(), None, path, "Save it as UTF-8.") for path in paths)
        return np.array([text.removesuffix("\n")[:max_length] for text in texts], object)

    files = listing(directory, (".txt",), "directory")
    return _dataset(files, load, batch_size, shuffle, seed, validation_split, subset)


def _dataset(
    files: Listing,
    load: Load,
    batch_size: int,
    shuffle: bool,
    seed: int | None,
    fraction: float | None,
    subset: Any,
) -> FolderDataset:
    _checks.integer("batch_size", batch_size or 0)
    _checks.integer("seed", seed, minimum=0)
    _checks.between("validation_split", fraction, 0, 1)
    if (fraction is None) != (subset is None):
        raise ValueError("Pass validation_split and subset together, or neither.")
    labels = files.classes("directory")
    rows = np.flatnonzero(labels.astype(bool))  # a file beside the class folders is a README
    if shuffle:
        rows = np.random.default_rng(seed).permutation(rows)
    if fraction is not None:
        _checks.one_of("subset", subset, ("training", "validation"))
        if shuffle and seed is None:
            raise ValueError("Pass a seed, the same for both subsets, or they would overlap.")
        cut = len(rows) - int(fraction * len(rows))
        rows = rows[:cut] if subset == "training" else rows[cut:]
    chosen = Listing([files.paths[row] for row in rows], labels[rows].tolist())
    return FolderDataset(chosen, sorted(set(filter(None, files.labels))), batch_size, load)
