"""One source of episodes: where each class's images are, and how to read a few."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from fastak import _checks
from fastak.data.columns._arrays import as_array
from fastak.data.photos import Photos, ResizeOptions, open_photos
from fastak.data.photos._decoding import suitable_size
from fastak.layers import Resizing

Size = tuple[int, int]


@dataclass
class Images:
    """One source's images, as an array or `Photos`, and their labels."""

    x: Any
    y: np.ndarray
    name: str
    size: Size | None

    def classes(self, wanted: Any, needed: int) -> Classes:
        """Select the classes in `wanted` that have at least `needed` images."""
        codes, labels = pd.factorize(self.y, sort=True)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)  # rows without a label first
        starts, counts = counts.cumsum()[:-1], counts[1:]
        kept = np.ones(len(labels), bool)
        if wanted is not None:
            if unknown := set(wanted) - set(labels.tolist()):
                raise ValueError(f"classes names {unknown.pop()!r}, which {self.name} lacks.")
            kept = pd.Index(labels).isin(list(wanted))
        if (small := kept & (counts < needed)).any():
            _checks.warn(
                f"Left out {small.sum():,} of the {kept.sum():,} classes of {self.name}, such as "
                f"{labels[small].tolist()[0]!r}: shots and queries take {needed} images of a class."
            )
        kept &= ~small
        return Classes(self, labels[kept], codes.argsort(kind="stable"), starts[kept], counts[kept])

    def read(self, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.x, Photos):
            paths = [self.x.paths[row] for row in rows]
            self.size = self.size or suitable_size(paths)
            return ResizeOptions(*self.size).read(paths)
        found = self.x[rows]
        if self.size in (None, found.shape[1:3]):
            return found
        down, across = self._matrices
        resized = np.einsum("ih,bhw...,jw->bij...", down, found, across, optimize=True)
        return (resized if found.dtype.kind == "f" else np.rint(resized)).astype(found.dtype)

    @functools.cached_property
    def _matrices(self) -> list[np.ndarray]:
        """`Resizing`'s matrices. The layer would be compiled again for every length of episode."""
        assert self.size is not None
        layer = Resizing(*self.size, crop_to_aspect_ratio=True, antialias=True)
        return [ops.convert_to_numpy(m) for m in layer._matrices(*self.x.shape[1:3])]


@dataclass(frozen=True)
class Classes:
    """A source's rows by class: class `k` has `order[starts[k] : starts[k] + counts[k]]`."""

    images: Images
    labels: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    def draw(self, k: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.order[self.starts[k] + rng.choice(self.counts[k], count, replace=False)]


def source_of(given: Any, name: str, size: Size | None) -> Images:
    if not isinstance(given, list | tuple):
        photos = open_photos(given, name)
        if not isinstance(photos, Photos):
            raise TypeError(f"{name} must be (x, y) or a folder, but is a {type(given).__name__}.")
        return Images(photos, photos.classes(name), name, size)
    if len(given) != 2:
        raise ValueError(f"{name} must be a pair, (x, y), but has {len(given)} entries.")
    x, y = open_photos(given[0], f"{name}'s x"), as_array(given[1], f"{name}'s y")
    if not isinstance(x, Photos):
        x = as_array(x, f"{name}'s x")
        if size and x.ndim not in (3, 4):
            raise ValueError(f"image_size is for images, but {name}'s x has shape {x.shape}.")
    rows = len(x.paths if isinstance(x, Photos) else x)
    if not y.size == len(y) == rows:
        raise ValueError(f"{name} has {rows} images, so y needs that many labels, not {y.shape}.")
    return Images(x, y.reshape(-1), name, size)
