"""Turns `fit`'s arguments about validation into one way to split the rows."""

from __future__ import annotations

from typing import Any

from fastak import _checks
from fastak.data import CrossValidation, Splitting, Stream, as_stream


def usable(validation_data: Any) -> Any:
    """Return `validation_data`, or warn and return None if it has no rows."""
    if not _is_empty(validation_data):
        return validation_data
    _checks.warn("validation_data has no rows, so some rows of x are held out instead.")
    return None


def splitting_for(
    split: str, fraction: float | None, folds: Any, groups: Any, data: Any
) -> Splitting | None:
    """Return how to split the rows, or None if `data` is given to validate on."""
    if folds is not None:
        if fraction is not None or data is not None:
            other = "validation_split" if data is None else "validation_data"
            raise ValueError(f"folds and {other} each say what to validate on. Pass one of them.")
        return CrossValidation(split, None, groups, folds)
    if data is None:
        return Splitting(split, fraction, groups)
    has_groups = groups is not None and groups is not False
    given = {"split": split != "auto", "validation_split": fraction, "groups": has_groups}
    if unused := [name for name, is_given in given.items() if is_given]:
        _checks.warn(f"validation_data takes the place of {' and '.join(unused)}: x is not split.")
    return None


def _is_empty(data: Any) -> bool:
    """Check whether `data` has no rows. It is a dataset, or `(x, y)` of arrays or lists of them."""
    if isinstance(data, list | tuple):
        return all(map(_is_empty, data))
    if isinstance(stream := as_stream(data), Stream):
        return stream.length == 0
    return getattr(data, "shape", ())[:1] == (0,)
