"""The files under a folder, and the classes that its sub-folders stand for."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastak import _checks

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Listing:
    """Files, each labelled by its first folder below the root, or None if it is in the root."""

    paths: list[str]
    labels: list[str | None]

    def classes(self, name: str) -> np.ndarray:
        """Return the labels as targets. `name` is what errors call the folder."""
        found = set(filter(None, self.labels))
        if not found:
            raise ValueError(
                f"{name} has no class folders, so the files have no labels. Put each class in a "
                "folder of its own, or pass y in the order of fastak.list_images(folder)."
            )
        if {label.lower() for label in found} <= _SPLITS:
            raise ValueError(
                f"The classes of {name} are {sorted(found)}, which look like the parts of a split. "
                "Pass one of those folders; or if they are classes, pass them as y."
            )
        return np.array(self.labels, object)


def listing(
    folder: Any, suffixes: Collection[str], name: str, unread: Collection[str] = ()
) -> Listing:
    """List the files with `suffixes`, sorted by name. Warn of files with `unread` suffixes."""
    root = Path(os.fsdecode(folder)).expanduser()
    if not root.is_dir():
        if root.exists():
            raise ValueError(f"{name} must be a folder, but {root} is a file. Put it in a list.")
        raise ValueError(f"{name} must be a folder, but there is nothing at {root}.")
    paths, labels, passed = [], [], []
    for path, label in _walk(str(root), None, ()):
        suffix = os.path.splitext(path)[1].lower()
        if suffix in suffixes:
            paths.append(path)
            labels.append(label)
        elif suffix in unread:
            passed.append(path)
    if passed:
        _checks.warn(
            f"Left out {len(passed)} file(s) in a format that fastak cannot read, such as "
            f"{passed[0]}. Convert them to have them used."
        )
    if not paths:
        raise ValueError(f"{root} holds no file that ends in {', '.join(sorted(suffixes))}.")
    return Listing(paths, labels)


def _walk(
    folder: str, label: str | None, above: tuple[str, ...]
) -> Iterator[tuple[str, str | None]]:
    """Yield files and labels, but no hidden or archiver files. Follow links, but no cycle."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if entry.is_dir():
            # macOS stores an accent as a separate character.
            own = label or unicodedata.normalize("NFC", entry.name)
            yield from _walk(entry.path, own, (*above, real))
        elif entry.is_file() or not os.path.exists(entry.path):  # a broken link is reported later
            yield entry.path, label
