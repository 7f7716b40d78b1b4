"""The one reader: from `fit`'s arguments to specs, a source and folds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastak import _checks
from fastak.data._arrays import as_numbers
from fastak.data._sources import ArraySource, Source
from fastak.data._specs import Spec, Specs
from fastak.data._splits import Fold, Splitting
from fastak.data._targets import UNSEEN, LabelSpec

# Infers the spec of one input or head, from its data and the name to use in errors.
Inspector = Callable[[Any, str], Any]


@dataclass(frozen=True)
class Dataset:
    """The source's columns are x0, x1, ... for inputs, y0, y1, ... for heads, and `weight`."""

    specs: Specs
    source: Source
    folds: Sequence[Fold]

    @property
    def scored_rows(self) -> np.ndarray:
        """The rows that a trial's predictions are for, in their order."""
        return np.concatenate([fold.validation for fold in self.folds])

    def targets(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self.source.take(rows, *targets_of(self.specs)).values())

    def unsplit(self) -> Dataset:
        """Every row trains, except those with an unseen label, and none is scored."""
        rows = np.union1d(self.folds[0].train, self.scored_rows)
        for spec, ids in zip(
            self.specs.targets, self.targets(np.arange(len(self.source))), strict=True
        ):
            if isinstance(spec, LabelSpec) and ids.ndim == 1:
                rows = rows[ids[rows] != UNSEEN]
        return replace(self, folds=[Fold(rows, rows[:0])])


def inputs_of(specs: Specs) -> list[str]:
    return [f"x{i}" for i in range(len(specs.inputs))]


def targets_of(specs: Specs) -> list[str]:
    return [f"y{i}" for i in range(len(specs.targets))]


def read(
    x: Any,
    y: Any,
    inputs: Sequence[Inspector],
    heads: Sequence[Inspector],
    *,
    splitting: Splitting | None,
    seed: int,
    validation_data: Any = None,
    class_weight: Any = None,
    sample_weight: Any = None,
) -> Dataset:
    """Without `splitting` or `validation_data`, every row trains."""
    specs = Specs(_infer(inputs, x, "x"), _infer(heads, y, "y"))
    columns, usable = encode_rows(specs, x, y)
    weights = _weights(specs, columns, usable, class_weight, sample_weight)
    rows = np.flatnonzero(usable)
    if validation_data is not None:
        columns, scored = _append(specs, columns, validation_data)
        weights = np.concatenate([weights, np.ones(len(scored), "float32")])
        folds = [Fold(rows, len(usable) + np.flatnonzero(scored))]
    elif splitting is None:
        folds = [Fold(rows, rows[:0])]
    else:
        names = targets_of(specs)
        found = (
            spec.strata(columns[n][usable]) for spec, n in zip(specs.targets, names, strict=True)
        )
        folds = splitting.folds(usable, next((s for s in found if s is not None), None), seed)
    if not all(weights[fold.train].any() for fold in folds):
        raise ValueError("The weights of all the rows left to train on are zero.")
    return Dataset(specs, ArraySource({**columns, "weight": weights}), folds)


def encode_inputs(specs: Specs, x: Any, name: str = "x") -> list[np.ndarray]:
    return list(_encode(specs.inputs, x, name).values())


def encode_rows(
    specs: Specs, x: Any, y: Any, where: str = ""
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns of a source, and which of its rows have all their targets."""
    inputs = _encode(specs.inputs, x, f"{where}x")
    targets = _encode(specs.targets, y, f"{where}y")
    _check_lengths({**inputs, **targets})
    usable = np.all([~np.isnan(t).reshape(len(t), -1).any(1) for t in targets.values()], axis=0)
    if not usable.any():
        raise ValueError(f"No row of {where}y has a target: all are NaN or None.")
    if not usable.all():
        count = f"{(~usable).sum()} of the {len(usable)} rows"
        _checks.warn(f"Dropped {count} because {where}y has no target for them.")
    names = [*inputs_of(specs), *targets_of(specs)]
    return dict(zip(names, [*inputs.values(), *targets.values()], strict=True)), usable


def _parts(data: Any, count: int, name: str) -> dict[str, Any]:
    """The data of each input or head, under the name that errors call it by."""
    listed = isinstance(data, list | tuple)
    if count == 1:
        # A list of one array may be a wrapped batch, or a batch of one row: `_encode` decides.
        return {name: data}
    if not listed or len(data) != count:
        found = f"{len(data)} entries" if listed else f"type {type(data).__name__}"
        raise ValueError(
            f"{name} must be a list of {count} arrays, as in the graph, but has {found}."
        )
    return {f"{name}[{i}]": part for i, part in enumerate(data)}


def _unwrapping(function: Callable[[Any, str], Any], data: Any, name: str) -> Any:
    """Also accept `[array]` where the graph has only one input or head."""
    if isinstance(data, list | tuple) and len(data) == 1 and np.ndim(data[0]) > 0:
        try:
            return function(data[0], name)
        except ValueError:
            pass
    return function(data, name)


def _infer(inspectors: Sequence[Inspector], data: Any, name: str) -> tuple[Any, ...]:
    parts = _parts(data, len(inspectors), name).items()
    return tuple(_unwrapping(f, part, n) for f, (n, part) in zip(inspectors, parts, strict=True))


def _encode(specs: Sequence[Spec], data: Any, name: str) -> dict[str, np.ndarray]:
    parts = _parts(data, len(specs), name).items()
    arrays = {n: _unwrapping(s.encode, part, n) for s, (n, part) in zip(specs, parts, strict=True)}
    _check_lengths(arrays)
    return arrays


def _check_lengths(arrays: Mapping[str, np.ndarray]) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        found = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"The numbers of rows must be the same, but {found}.")


def _append(
    specs: Specs, columns: dict[str, np.ndarray], validation_data: Any
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    if not isinstance(validation_data, list | tuple) or len(validation_data) != 2:
        raise ValueError("validation_data must be a pair, (x, y). Weights affect training only.")
    x, y = validation_data
    extra, usable = encode_rows(specs, x, y, where="validation_data's ")
    for name, column in columns.items():
        if extra[name].shape[1:] != column.shape[1:]:
            raise ValueError(
                f"The rows of validation_data have shape {extra[name].shape[1:]}, but those of x "
                f"have {column.shape[1:]}. Give both the same."
            )
    return {name: np.concatenate([columns[name], extra[name]]) for name in columns}, usable


def _weights(
    specs: Specs,
    columns: dict[str, np.ndarray],
    usable: np.ndarray,
    class_weight: Any,
    sample_weight: Any,
) -> np.ndarray:
    """A weight for each row, 1 on average, so that weighting does not change the step size."""
    weights = np.ones(len(usable))
    if sample_weight is not None:
        given = as_numbers(sample_weight, "sample_weight")
        if given.size != len(usable) or len(given) != len(usable):
            raise ValueError(
                f"sample_weight must have one entry for each of the {len(usable)} rows, "
                f"but has shape {given.shape}."
            )
        weights *= given.reshape(-1)
    if class_weight is not None:
        weights[usable] *= _class_weights(specs, columns, usable, class_weight)
    if (weights < 0).any() or not np.isfinite(weights).all() or not weights[usable].any():
        raise ValueError("Weights must be finite, not negative, and not all zero.")
    return (weights / weights[usable].mean()).astype("float32")


def _class_weights(
    specs: Specs, columns: dict[str, np.ndarray], usable: np.ndarray, class_weight: Any
) -> np.ndarray:
    labelled = [
        (spec, columns[name])
        for spec, name in zip(specs.targets, targets_of(specs), strict=True)
        if isinstance(spec, LabelSpec) and spec.form != "multi_label"
    ]
    if len(labelled) != 1:
        raise ValueError(
            "class_weight needs exactly one head that gives each row one class, but there are "
            f"{len(labelled)}. Use sample_weight."
        )
    spec, column = labelled[0]
    ids = column[usable].astype("int64")
    if isinstance(class_weight, Mapping):
        table = np.ones(spec.width)
        for label, weight in class_weight.items():
            table[spec.index(label, "class_weight")] = weight
        return table[ids]
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be a dict or 'balanced', but is {class_weight!r}.")
    return 1 / np.bincount(ids)[ids]
