"""What parsing found in each input. A spec is plain data, and part of the saved format."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastak.data._arrays import as_numbers

if TYPE_CHECKING:
    from fastak.data._targets import TargetSpec

Layout = tuple[tuple[int | None, ...], str]  # of one row: its shape and dtype


class Spec:
    """A frozen dataclass whose fields are JSON values, registered under its `kind`."""

    _kinds: ClassVar[dict[str, type[Spec]]] = {}
    __dataclass_fields__: ClassVar[dict[str, Any]]
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    def encode(self, data: Any, name: str) -> Any:
        """Check that `data` is like what `fit` saw, and make a column of it, or a dict of them."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Any:
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls._kinds[str(values.pop("kind"))](**values)


class InputSpec(Spec):
    # Fewer rows than this are cross-validated. The best models of tables and text are cheap, and
    # the mean of the folds' models, which has seen every row, is clearly better than one of them.
    small_data: ClassVar[int] = 20_000
    ordered: ClassVar[bool] = False  # rows follow each other in time, and so has a split to

    @property
    def parts(self) -> dict[str, Layout]:
        """The model's inputs, by name; the only one has none. None stands for any length."""
        raise NotImplementedError

    def open(self, data: Any, name: str) -> Any:
        """Read `data` if it is a table, so that targets can be taken from it before `encode`."""
        return data

    def summary(self) -> str:
        """What the user should be told of how the input was understood."""
        return ""


@dataclass(frozen=True)
class _NumbersSpec(InputSpec):
    # Below this, a holdout of a fifth is a few hundred rows, and a search would chase its noise.
    small_data: ClassVar[int] = 2000
    shape: tuple[int | None, ...]

    @property
    def parts(self) -> dict[str, Layout]:
        return {"": (self.shape, "float32")}


@dataclass(frozen=True)
class ArraySpec(_NumbersSpec):
    """Numbers of any rank. A vector counts as one column."""

    kind: ClassVar[str] = "array"

    @classmethod
    def infer(cls, array: np.ndarray) -> ArraySpec:
        return cls(array.shape[1:] or (1,))

    def encode(self, data: Any, name: str) -> np.ndarray:
        array = as_numbers(data, name)
        array = array[:, None] if array.ndim == 1 else array
        if array.shape[1:] != self.shape:
            raise ValueError(
                f"The model takes rows of shape {self.shape}, but {name} has shape "
                f"{array.shape}. The first axis counts the rows."
            )
        return array


@dataclass(frozen=True)
class ImageSpec(_NumbersSpec):
    """Images of shape (height, width), or (height, width, channels)."""

    kind: ClassVar[str] = "image"

    @classmethod
    def infer(cls, array: np.ndarray, name: str, *, any_size: bool) -> ImageSpec:
        _check_rank(array, name)
        if array.ndim == 4 and array.shape[1] in (1, 3) and min(array.shape[2:]) > 16:
            raise ValueError(
                f"{name} has shape {array.shape}, which looks channels-first. Images are "
                f"(rows, height, width, channels): pass np.moveaxis({name}, 1, -1)."
            )
        return cls((None, None, *array.shape[3:]) if any_size else array.shape[1:])

    def encode(self, data: Any, name: str) -> np.ndarray:
        array = as_numbers(data, name)
        height, width, channels = (*self.shape, 1)[:3]
        if array.shape == self.shape:
            hint = f"If it is one image, pass {name}[None]."
        else:
            hint = "Set image_size= to have images of any size resized."
        if array.shape != self.shape:
            _check_rank(array, name)
        found = (*array.shape[1:], 1, 1)[:3]
        if found[2] != channels and array.shape != self.shape:
            raise ValueError(
                f"The model takes images with {channels} channel(s), but {name} has shape "
                f"{array.shape}, with {found[2]}. Convert them to what fit was given."
            )
        if height is not None and (found != (height, width, channels) or array.ndim < 3):
            raise ValueError(
                f"The model takes rows of shape {self.shape}, but {name} has shape "
                f"{array.shape}. {hint}"
            )
        return array.reshape(len(array), *found[: len(self.shape)])


@dataclass(frozen=True)
class Specs:
    """The spec of each input and of each head, in the graph's order."""

    inputs: tuple[InputSpec, ...]
    targets: tuple[TargetSpec, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": [spec.to_json() for spec in self.inputs],
            "targets": [spec.to_json() for spec in self.targets],
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Specs:
        return cls(*(tuple(map(Spec.from_json, fields[key])) for key in ("inputs", "targets")))


def _check_rank(array: np.ndarray, name: str) -> None:
    if array.ndim not in (3, 4):
        raise ValueError(
            f"Images must have shape (rows, height, width) or (rows, height, width, channels), "
            f"but {name} has shape {array.shape}, of rank {array.ndim}. Reshape it."
        )
