"""What parsing found in each head's targets, and how to decode predictions.

Encoded targets are float32, with NaN for a row that has no target.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._arrays import as_floats, as_numbers
from fastak.data.columns._precision import offsets_of
from fastak.data.specs._base import TargetSpec
from fastak.data.specs._column_names import names_of
from fastak.data.specs._target_columns import as_columns, as_flags, label_lists
from fastak.data.tables import folded

UNSEEN = -1  # the id of a label that training never saw
MAX_CLASSES = 25_000  # untuned; more are probably ids or quantities
_NO_AND_YES = (["0", "1"], ["false", "true"])
_LISTS = "list"  # in place of a dtype, where each row came as a list of labels


def labelled(encoded: np.ndarray) -> np.ndarray:
    """Mark the rows of a head's encoded targets that have a target."""
    return ~np.isnan(encoded).any(axis=tuple(range(1, encoded.ndim)))


@dataclass(frozen=True)
class ValueSpec(TargetSpec):
    """One or more numbers to regress.

    Attributes:
        names: The columns' names, if there are several and they had any.
        offsets: What is subtracted from each column, if some need it.
        non_negative: For each column, whether its predictions stay at or above 0.
    """

    kind: ClassVar[str] = "value"
    columns: int
    names: tuple[str, ...] = ()
    offsets: tuple[float, ...] = ()
    non_negative: tuple[bool, ...] = ()

    @classmethod
    def infer(cls, data: Any, name: str, non_negative: bool | None = None) -> ValueSpec:
        array = as_floats(as_columns(data, name), name, "float64")
        is_amount = ~(array < 0).any(axis=0) if non_negative is None else non_negative
        bounded = tuple(np.broadcast_to(is_amount, array.shape[1]).tolist())
        return cls(array.shape[1], names_of(data), offsets_of(array), bounded)

    @property
    def lowest(self) -> list[float]:
        """The least encoded prediction for each column, or an empty list if none is bounded."""
        zeros = -np.array(self.offsets or [0.0] * self.columns)
        return np.where(self.non_negative, zeros, -3e38).tolist() if any(self.non_negative) else []

    @property
    def width(self) -> int:
        return self.columns

    @property
    def shift(self) -> np.ndarray | None:
        return np.array(self.offsets) if self.offsets else None

    def encode(self, data: Any, name: str) -> np.ndarray:
        array = as_columns(data, name, self.columns, self.names)
        if self.offsets:
            array = as_floats(array, name, "float64") - self.offsets
        return as_numbers(array, name, allow_nan=True).astype("float32", copy=False)


@dataclass(frozen=True)
class LabelSpec(TargetSpec):
    """Class labels.

    Attributes:
        form: "labels" for one column, "one_hot", or "multi_label".
        classes: The sorted labels; for the other forms, the column numbers.
        dtype: What `predict` returns, so that labels keep the type they had; or `_LISTS`.
        names: What the columns stand for, if they had names or were made from lists of labels.
        positive: The number of the class that the user seeks, if there are two.
    """

    kind: ClassVar[str] = "label"
    form: str
    classes: tuple[Any, ...]
    dtype: str
    names: tuple[Any, ...] = ()
    positive: int = 1

    @classmethod
    def infer(cls, data: Any, name: str, *, multi_label: bool) -> LabelSpec:
        if multi_label and (rows := label_lists(data)) is not None:
            labels = pd.Series([label for row in rows for label in row or ()], dtype=object)
            names = _distinct(labels.to_numpy(), name)
            return cls("multi_label", tuple(range(len(names))), _LISTS, names)
        array = as_columns(data, name)
        if multi_label and array.shape[1] == 1:
            _refuse_joined_labels(array[:, 0], name)
        if array.shape[1] > 1 or multi_label:
            form = "multi_label" if multi_label else "one_hot"
            dtype = array.dtype.name if array.dtype.kind in "biuf" else "float32"
            spec = cls(form, tuple(range(array.shape[1])), dtype, names_of(data))
        else:
            classes = _distinct(array[:, 0], name)
            if array.dtype == object and not isinstance(classes[0], str | bytes):
                dtype = np.array(classes).dtype.name
            else:
                dtype = array.dtype.name if array.dtype.kind in "biuf" else array.dtype.kind
            spec = cls("labels", classes, dtype)
        if not multi_label:
            ids = spec.encode(data, name)
            if len(seen := np.unique(ids[~np.isnan(ids)])) == 1:
                raise ValueError(
                    f"{name} holds only one class, {spec.classes[int(seen[0])]!r}. "
                    "A classifier needs rows of at least two."
                )
            answers = [str(label).lower() for label in spec.classes]
            if spec.is_binary and spec.classes != (0, 1) and answers not in _NO_AND_YES:
                return replace(spec, positive=int(np.sum(ids == 1) <= np.sum(ids == 0)))
        return spec

    def following(self, earlier: Any) -> LabelSpec:
        is_same = self.classes == earlier.classes
        return replace(self, positive=earlier.positive) if is_same else self

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def is_binary(self) -> bool:
        """Whether each row has one of two classes."""
        return self.width == 2 and self.form != "multi_label"

    @property
    def has_threshold(self) -> bool:
        return self.is_binary or self.form == "multi_label"

    @property
    def titles(self) -> list[str]:
        """The labels as text."""
        labels = self.labels.tolist()
        return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels]

    @property
    def cells(self) -> str:
        return "strings" if isinstance(self.classes[0], str) else "labels"

    @property
    def labels(self) -> np.ndarray:
        if self.form == "multi_label" and self.names:
            return np.array(self.names, object if isinstance(self.names[0], str) else None)
        return np.array(self.classes, self.dtype if self.form == "labels" else None)

    def index(self, label: Any, name: str) -> int:
        if label not in self.classes:
            shown = ", ".join(map(repr, self.classes[:10])) + (", ..." if self.width > 10 else "")
            raise ValueError(f"{name} names {label!r}, which is not among the labels: {shown}.")
        return self.classes.index(label)

    def strata(self, encoded: np.ndarray) -> np.ndarray | None:
        if self.form != "multi_label":
            return np.nan_to_num(encoded, nan=UNSEEN).astype("int64")
        # Each row counts for its rarest label; rows with none form a group of their own.
        rarity = np.where(flags := encoded > 0, flags.sum(0), np.inf)
        return np.where(flags.any(1), rarity.argmin(1), -1)

    def encode(self, data: Any, name: str) -> np.ndarray:
        """Encode as class ids of shape (rows,), or as multi-label flags of (rows, classes)."""
        if self.dtype == _LISTS and (rows := label_lists(data, expected=True)) is not None:
            return as_flags(rows, self.names, name)
        width = 1 if self.form == "labels" else self.width
        array = as_columns(data, name, width, [str(label) for label in self.names])
        if self.form == "labels":
            return self._ids(array[:, 0], name)
        flags = as_floats(array, name, "float32")
        missing = np.isnan(flags).any(1)
        wrong = ~np.isin(flags, (0, 1)).all(1) & ~missing
        if wrong.any():
            raise ValueError(
                f"{name} has {self.width} column(s) of classes, so it must hold only 0 and 1, but "
                f"row {wrong.argmax()} is {flags[wrong.argmax()]}. For numbers, use a regressor."
            )
        if self.form == "multi_label":
            return flags
        if (wrong := (flags.sum(1) != 1) & ~missing).any():
            raise ValueError(
                f"A one-hot {name} has one 1 in each row, but row {wrong.argmax()} has "
                f"{flags[wrong.argmax()].sum():.0f}. To allow several, set multi_label=True."
            )
        return np.where(missing, np.nan, flags.argmax(1)).astype("float32")

    def decide(self, probabilities: np.ndarray, threshold: float, positive: int) -> np.ndarray:
        """Return the model's choice, encoded like the targets."""
        if self.form == "multi_label":
            return probabilities > threshold
        if self.is_binary:
            return np.where(probabilities[:, positive] > threshold, positive, 1 - positive)
        return probabilities.argmax(1)

    def decode(self, decisions: np.ndarray) -> Any:
        if self.dtype == _LISTS:
            return [[self.names[i] for i in np.flatnonzero(row)] for row in decisions]
        if self.form == "labels":
            return self.labels[decisions][:, None]
        if self.form == "one_hot":
            decisions = decisions[:, None] == np.arange(self.width)
        return decisions.astype(self.dtype)

    def to_json(self) -> dict[str, Any]:
        # JSON has no bytes; Latin-1 maps each byte to one character.
        return super().to_json() | {
            key: [{"bytes": c.decode("latin-1")} if isinstance(c, bytes) else c for c in labels]
            for key, labels in (("classes", self.classes), ("names", self.names))
        }

    def __post_init__(self) -> None:
        for key in ("classes", "names"):
            stored = getattr(self, key)
            labels = (c["bytes"].encode("latin-1") if isinstance(c, dict) else c for c in stored)
            object.__setattr__(self, key, tuple(labels))

    def _ids(self, column: np.ndarray, name: str) -> np.ndarray:
        codes, found = pd.factorize(column.astype("float32") if column.dtype == "f2" else column)
        known = {label: i for i, label in enumerate(self.classes)}
        labels = [_plain(label) for label in found]
        if labels and _label_type(labels[0]) != _label_type(self.classes[0]):
            raise ValueError(
                f"The labels in training were like {self.classes[0]!r}, but those of {name} are "
                f"like {labels[0]!r}. Give them the same type."
            )
        if any(isinstance(label, str) and label not in known for label in labels):
            near = {folded(label): label for label in self.classes}
            labels = [x if x in known else near.get(folded(str(x)), x) for x in labels]
        ids = np.array([*(known.get(label, UNSEEN) for label in labels), np.nan], "float32")[codes]
        if len(labels) > 1 and (unseen := ids == UNSEEN).mean() > 0.5:
            _checks.warn(
                f"{unseen.sum():,} of the {len(ids):,} labels in {name} were not seen in training, "
                f"and count as wrong. One is {labels[codes[unseen.argmax()]]!r}, where training "
                f"had {', '.join(map(repr, self.classes[:3]))}. Check that they are spelled alike."
            )
        return ids


def _refuse_joined_labels(column: np.ndarray, name: str) -> None:
    texts = [cell for cell in pd.unique(column) if isinstance(cell, str) and cell not in "01"]
    if texts:
        example = max(texts, key=len)
        separator = next((mark for mark in ";|," if mark in example), " ")
        raise ValueError(
            f"With multi_label=True, {name} must hold a list of labels or a row of 0 and 1 for "
            f"each row, but holds strings such as {example[:60]!r}. Split them, as with "
            f"y.str.split({separator!r})."
        )


def _distinct(column: np.ndarray, name: str) -> tuple[Any, ...]:
    try:
        labels = [_plain(label) for label in pd.unique(column[~pd.isna(column)].astype(object))]
    except TypeError:
        raise TypeError(f"Each label in {name} must be one number, string or boolean.") from None
    if not labels:
        raise ValueError(f"No row of {name} has a label.")
    types = {_label_type(label) for label in labels}
    if len(types) > 1 or None in types or column.dtype.kind in "Mm":
        kinds = sorted({type(label).__name__ for label in labels})
        raise TypeError(
            f"The labels in {name} must be all numbers, all strings or all booleans, but their "
            f"types are {kinds} (dtype {column.dtype}). Convert them, such as with astype(str)."
        )
    odd = next((x for x in labels if isinstance(x, float) and not x.is_integer()), None)
    if odd is not None and (np.isinf(labels).any() or len(labels) > max(20, len(column) // 2)):
        raise ValueError(
            f"{name} holds {len(labels)} distinct numbers such as {odd}, or infinity, which are "
            "not class labels. To predict a quantity, use a regressor."
        )
    # Whole numbers that are scattered, and often seen only once, are prices or counts.
    if types == {float} and len(labels) > 100 and max(labels) - min(labels) > 2 * len(labels):
        lone = (pd.Series(column).value_counts() == 1).sum()
        if lone > len(labels) / 10:
            raise ValueError(
                f"{name} holds {len(labels):,} distinct numbers, {lone:,} of them in one row only. "
                "To predict a quantity, use a regressor. If they are classes, pass them as strings."
            )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} holds {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. Check that "
            "it is the right column; to predict a quantity, use a regressor."
        )
    return tuple(sorted(labels))


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _label_type(label: Any) -> type | None:
    if isinstance(label, bool | int | float):
        return float
    return next((kind for kind in (str, bytes) if isinstance(label, kind)), None)
