"""What parsing found in each input. A spec is plain data, and part of the saved format."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastak.data.columns._arrays import as_array, as_column, as_floats, as_numeric
from fastak.data.columns._precision import offsets_of
from fastak.data.specs._column_names import names_of, order_of

TensorLayout = tuple[tuple[int | None, ...], str]  # of one row: its shape and dtype


class Spec:
    """A frozen dataclass whose fields are JSON values, registered under its `kind`."""

    _kinds: ClassVar[dict[str, type[Spec]]] = {}
    __dataclass_fields__: ClassVar[dict[str, Any]]
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    def encode(self, data: Any, name: str) -> Any:
        """Check that `data` is like what `fit` saw, and encode it as a column or a dict of them."""
        raise NotImplementedError

    def following(self, earlier: Any) -> Any:
        """Make a copy that keeps the choices of an earlier fit's spec, for `retrain`."""
        return self

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Any:
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls._kinds[str(values.pop("kind"))](**values)


class InputSpec(Spec):
    # Fewer rows than this are cross-validated. The best models of tables and text are cheap, and
    # the mean of the folds' models, which has seen every row, is clearly better than a single one.
    small_data: ClassVar[int] = 20_000  # untuned
    ordered: ClassVar[bool] = False  # rows are in time order, which a split must respect

    @property
    def is_tabular(self) -> bool:
        """Whether a row is a few numbers and categories, and no text, image or window."""
        return False

    @property
    def parts(self) -> dict[str, TensorLayout]:
        """The model's inputs, by name; a lone input is named "". None stands for any length."""
        raise NotImplementedError

    @property
    def row_ranks(self) -> tuple[int, ...]:
        """The ranks that one of the user's rows may have, to tell a stream's rows from batches."""
        return (1,)

    @property
    def tables(self) -> dict[str, Any]:
        """The `TableSpec`s whose parts are among `parts`, by the prefix of their names there."""
        return {}

    @property
    def shifts(self) -> dict[str, np.ndarray]:
        """What `encode` subtracts from some of the `parts`, so that float32 keeps their digits."""
        return {}

    def open(self, data: Any, name: str) -> Any:
        """Read a table, or list a folder, so that targets can be taken from it before `encode`."""
        return data

    def summary(self) -> str:
        """Describe for the user how the input was understood."""
        return ""


@dataclass(frozen=True)
class NumbersSpec(InputSpec):
    # Below this, a holdout of a fifth is a few hundred rows, and a search would chase its noise.
    small_data: ClassVar[int] = 2000
    shape: tuple[int | None, ...]

    @property
    def parts(self) -> dict[str, TensorLayout]:
        return {"": (self.shape, "float32")}


@dataclass(frozen=True)
class ArraySpec(NumbersSpec):
    """Numbers of any rank. A vector counts as one column.

    Attributes:
        names: The names of a DataFrame's columns, by which later data is put in order.
        offsets: What is subtracted along the last axis, if some numbers need it.
    """

    kind: ClassVar[str] = "array"
    names: tuple[str, ...] = ()
    offsets: tuple[float, ...] = ()

    @classmethod
    def infer(cls, data: Any, name: str) -> ArraySpec:
        array = as_array(data, name)
        shape, offsets = array.shape[1:] or (1,), tuple[float, ...]()
        if array.dtype.kind in "iu" or array.dtype == np.float64:
            # The first step of each row stands for all.
            offsets = offsets_of(array.reshape(len(array), -1, shape[-1])[:, 0])
        return cls(shape, names_of(data), offsets)

    @property
    def is_tabular(self) -> bool:
        return len(self.shape) == 1

    @property
    def shifts(self) -> dict[str, np.ndarray]:
        return {"": np.array(self.offsets)} if self.offsets else {}

    @property
    def row_ranks(self) -> tuple[int, ...]:
        return (0,) if self.shape == (1,) else (len(self.shape),)

    def encode(self, data: Any, name: str) -> Any:
        array = as_array(data, name)
        array = as_floats(array, name, "float64") if self.offsets else as_numeric(array, name)
        array = array[:, None] if array.ndim == 1 else array
        if array.shape[1:] != self.shape:
            raise ValueError(
                f"The model takes rows of shape {self.shape}, but {name} has shape "
                f"{array.shape}. The first axis counts the rows."
            )
        if self.names:
            array = array[:, order_of(names_of(data), self.names, name)]
        return as_column(array - self.offsets if self.offsets else array, name)


class TargetSpec(Spec):
    @property
    def width(self) -> int:
        """How many numbers the model gives for one row."""
        raise NotImplementedError

    @property
    def cells(self) -> str:
        """What `ColumnConverter.targets` should make of a table's column."""
        return "numbers"

    @property
    def shift(self) -> np.ndarray | None:
        """What is subtracted from the targets and the outputs, if float32 needs that."""
        return None

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        """Convert the model's outputs to the user's units, in float64 if there is a `shift`."""
        return outputs if self.shift is None else outputs + self.shift

    def strata(self, encoded: np.ndarray) -> np.ndarray | None:
        """Return each row's stratum, a whole number that a split should spread evenly."""
        return None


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

    def following(self, earlier: Specs) -> Specs:
        pairs = zip((self.inputs, self.targets), (earlier.inputs, earlier.targets), strict=True)
        return Specs(*(tuple(a.following(b) for a, b in zip(*p, strict=True)) for p in pairs))

    @property
    def input_shifts(self) -> list[np.ndarray | None]:
        """For each of the model's inputs, what its spec subtracts."""
        return [spec.shifts.get(part) for spec in self.inputs for part in spec.parts]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Specs:
        return cls(*(tuple(map(Spec.from_json, fields[key])) for key in ("inputs", "targets")))
