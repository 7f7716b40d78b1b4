"""The one reader: from `fit`'s arguments to specs, a source and folds."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data._dataset import Dataset, inputs_of, targets_of
from fastak.data._leaks import warn_of_leaks
from fastak.data._splits import Fold, Splitting
from fastak.data._target_selection import TargetSelector
from fastak.data._weighting import row_weights
from fastak.data.columns._concatenated import ConcatenatedArray, joined
from fastak.data.columns._sources import ColumnData, Source
from fastak.data.loaders._directories import FolderDataset
from fastak.data.loaders._streams import Ranks, Stream, as_stream
from fastak.data.photos import Decoding, PhotoColumn
from fastak.data.specs._base import InputSpec, Specs, TargetSpec
from fastak.data.specs._table import RawTable, TableSpec
from fastak.data.specs._targets import labelled
from fastak.data.tables import select

Reader = Callable[[Any, str], Any]  # takes data, and the name to call it by in errors


class InputNode(Protocol):
    _row_ranks: Ranks  # the ranks that one row may have, which tell a stream's rows from batches

    def _open(self, data: Any, name: str) -> Any:
        """Read a table or list a folder, so that targets can be taken from it."""

    def _inspect(self, data: Any, name: str) -> InputSpec: ...


class HeadNode(Protocol):
    _cells: str  # how to read a table's column as its targets

    def _inspect(self, data: Any, name: str) -> TargetSpec: ...


def read(
    x: Any,
    y: Any,
    inputs: Sequence[InputNode],
    heads: Sequence[HeadNode],
    *,
    splitting: Splitting | None,
    seed: int,
    validation_data: Any = None,
    class_weight: Any = None,
    sample_weight: Any = None,
    decoding: Decoding | None = None,
    like: Specs | None = None,
    time_limit: float | None = None,
) -> Dataset:
    """Infer the specs, encode the rows and split them. With no split or validation, all train.

    With `like`, an earlier fit's specs, a table keeps only the features of that fit.
    """
    decoding = decoding or Decoding()
    if isinstance(stream := as_stream(x), Stream):
        x, y, own = _spooled(stream, y, [node._row_ranks for node in inputs], "x")
        if own is not None and sample_weight is not None:
            raise ValueError("x gives a weight for each row, so leave sample_weight unset.")
        sample_weight = sample_weight if own is None else own
        if not isinstance(stream.items, FolderDataset):
            _checks.warn(
                "x was read once, and every epoch shuffles those same rows, so any random step "
                "inside it is frozen. Leave augmentation to the model, which draws it anew."
            )
    _warn_if_misaligned(x, y)
    xs = _each([node._open for node in inputs], _parts(x, len(inputs), "x"))
    named = TargetSelector(xs)
    ys = _targets(y, [head._cells for head in heads], named, "y")
    if splitting is not None:
        splitting = replace(splitting, groups=named.take(splitting.groups, "strings"))
    sample_weight = named.take(sample_weight, "numbers")
    for (name, table), spec in zip(xs.items(), like.inputs if like else (), strict=False):
        if isinstance(table, RawTable) and isinstance(spec, TableSpec):
            features = [column.name for column in spec.columns if column.type != "ignore"]
            table.frame = table.frame[[own.name for own in select(table.frame, features, name)]]
    found = list(_each([node._inspect for node in inputs], xs).values())
    if like:
        found = [spec.following(old) for spec, old in zip(found, like.inputs, strict=True)]
    specs = Specs(tuple(found), tuple(_each([head._inspect for head in heads], ys).values()))
    columns, usable = _encode(specs, xs, ys, "")
    targets = [(s, columns[n]) for s, n in zip(specs.targets, targets_of(specs), strict=True)]
    if like is None:
        by_row = splitting is not None and splitting.groups is None and splitting.method != "tail"
        whole = np.flatnonzero(np.all([labelled(column) for _, column in targets], axis=0))
        if len(whole):
            warn_of_leaks(xs, specs.inputs, targets, whole, is_split_by_row=by_row)
    del xs, named  # a table's cells can take more memory than all that follows
    weights = row_weights(targets, usable, class_weight, sample_weight)
    rows, columns = np.flatnonzero(usable), _decoded(columns, decoding, "training")
    if validation_data is not None:
        columns, scored = _append(specs, columns, validation_data, decoding)
        weights = np.concatenate([weights, np.ones(len(scored), "float32")])
        folds = [Fold(rows, len(usable) + np.flatnonzero(scored))]
    elif splitting is None:
        folds = [Fold(rows, rows[:0])]
    else:
        if any(spec.ordered for spec in specs.inputs):
            splitting = splitting.in_order()
        options = (spec.strata(column[usable]) for spec, column in targets)
        strata = next((s for s in options if s is not None), None)
        small = min(spec.rows_to_cross_validate(time_limit) for spec in specs.inputs)
        folds = splitting.folds(usable, strata, seed, int(small))
    if not all(weights[fold.train].any() for fold in folds):
        raise ValueError("The weights of all the rows left to train on are zero.")
    for number, (_, column) in enumerate(targets):
        if not all(labelled(column[fold.train]).any() for fold in folds):
            raise ValueError(f"y[{number}] has too few targets to both train and validate on.")
    start = 0 if validation_data is None else len(usable)
    return Dataset(specs, Source({**columns, "weight": weights}), folds, validation_start=start)


def encode_inputs(specs: Specs, x: Any) -> list[ColumnData]:
    if isinstance(x := as_stream(x), Stream):
        x = x.read("x", [spec.row_ranks for spec in specs.inputs], labelled=False)[0]
    encoded = _each([spec.encode for spec in specs.inputs], _parts(x, len(specs.inputs), "x"))
    return _flat(encoded)


def encode_rows(specs: Specs, x: Any, y: Any, where: str = "") -> tuple[dict[str, Any], np.ndarray]:
    """The columns of a source, and which of its rows have a target for any head."""
    if isinstance(x := as_stream(x), Stream):
        x, y, weights = _spooled(x, y, [spec.row_ranks for spec in specs.inputs], f"{where}x")
        if weights is not None:
            _checks.warn(f"The weights in {where}x are not used: they affect training only.")
    xs = _each([spec.open for spec in specs.inputs], _parts(x, len(specs.inputs), f"{where}x"))
    ys = _targets(y, [spec.cells for spec in specs.targets], TargetSelector(xs), f"{where}y")
    return _encode(specs, xs, ys, where)


def take_column(specs: Specs, x: Any, name: str) -> tuple[Any, Any]:
    """`x` with its tables read, and the numbers in the column `name` of the first."""
    xs = _each([spec.open for spec in specs.inputs], _parts(x, len(specs.inputs), "x"))
    column = TargetSelector(xs).take(name, "numbers")
    return list(xs.values()) if len(xs) > 1 else xs["x"], column


def _warn_if_misaligned(x: Any, y: Any) -> None:
    """Warn if pandas's indexes hold the same labels in different orders."""
    if not all(isinstance(part, pd.Series | pd.DataFrame) for part in (x, y)) or len(x) != len(y):
        return
    if not x.index.equals(y.index) and x.index.is_unique and x.index.isin(y.index).all():
        _checks.warn(
            "x and y have the same index in different orders, and their rows are paired by "
            "position. To pair them by the index, pass y.loc[x.index]; otherwise y.to_numpy()."
        )


def _spooled(stream: Stream, y: Any, ranks: Sequence[Ranks], name: str) -> tuple[Any, Any, Any]:
    x, own, weights = stream.read(name, ranks, labelled=y is None)
    return x, own if y is None else y, weights


def _decoded(columns: dict[str, Any], decoding: Decoding, role: str) -> dict[str, Any]:
    return {
        name: decoding(column, f"{role} {name}") if isinstance(column, PhotoColumn) else column
        for name, column in columns.items()
    }


def _encode(
    specs: Specs, xs: Mapping[str, Any], ys: Mapping[str, Any], where: str
) -> tuple[dict[str, Any], np.ndarray]:
    inputs = _each([spec.encode for spec in specs.inputs], xs)
    targets = _each([spec.encode for spec in specs.targets], ys)
    columns = _flat({**inputs, **targets})
    known = {name: labelled(column) for name, column in targets.items()}
    for name in (name for name, own in known.items() if not own.any()):
        raise ValueError(f"No row of {name} has a target: all are NaN or None.")
    usable = np.any(list(known.values()), axis=0)
    if not usable.all():
        count = f"{(~usable).sum()} of the {len(usable)} rows"
        _checks.warn(f"Dropped {count} because {where}y has no target for them.")
    return dict(zip([*inputs_of(specs), *targets_of(specs)], columns, strict=True)), usable


def _parts(data: Any, count: int, name: str) -> dict[str, Any]:
    """The data of each input or head, under the name that errors call it by."""
    listed = isinstance(data, list | tuple)
    if count == 1:
        # A list of one array may be a wrapped batch, or a batch of one row: `_each` decides.
        return {name: data}
    if not listed or len(data) != count:
        found = f"{len(data)} entries" if listed else f"type {type(data).__name__}"
        raise ValueError(
            f"{name} must be a list of {count} arrays, as in the graph, but has {found}."
        )
    return {f"{name}[{i}]": part for i, part in enumerate(data)}


def _targets(y: Any, kinds: Sequence[str], named: TargetSelector, name: str) -> dict[str, Any]:
    parts = zip(_parts(y, len(kinds), name).items(), kinds, strict=True)
    return {name: named.targets(part, kind) for (name, part), kind in parts}


def _each(readers: Sequence[Reader], parts: Mapping[str, Any]) -> dict[str, Any]:
    """Apply each reader to its part. A lone part may come wrapped, as `[array]`."""

    def apply(reader: Reader, data: Any, name: str) -> Any:
        if isinstance(data, list | tuple) and len(data) == 1 and _is_batch(data[0]):
            try:
                return reader(data[0], name)
            except ValueError:
                pass
        return reader(data, name)

    return {n: apply(f, part, n) for f, (n, part) in zip(readers, parts.items(), strict=True)}


def _is_batch(data: Any) -> bool:
    return isinstance(data, list | tuple) or getattr(data, "ndim", 0) > 0


def _flat(encoded: Mapping[str, Any]) -> list[Any]:
    """The columns of all inputs or heads in one list, checked to be equally long."""
    listed = {n: list(x.values()) if isinstance(x, dict) else [x] for n, x in encoded.items()}
    if len({len(columns[0]) for columns in listed.values()}) > 1:
        found = ", ".join(f"{name} has {len(columns[0])}" for name, columns in listed.items())
        raise ValueError(f"The numbers of rows must be the same, but {found}.")
    return [column for columns in listed.values() for column in columns]


def _append(
    specs: Specs, columns: dict[str, Any], validation_data: Any, decoding: Decoding
) -> tuple[dict[str, Any], np.ndarray]:
    if isinstance(as_stream(validation_data), Stream | str | os.PathLike):
        validation_data = validation_data, None
    if not isinstance(validation_data, list | tuple) or len(validation_data) != 2:
        raise ValueError(
            "validation_data must be a pair, (x, y), or a dataset or a folder that holds its own "
            "labels. Weights affect training only."
        )
    x, y = validation_data
    extra, usable = encode_rows(specs, x, y, where="validation_data's ")
    extra = _decoded(extra, decoding, "validation")

    def join(first: Any, second: Any) -> ColumnData:
        if not isinstance(first, np.ndarray | ConcatenatedArray):
            return first.followed_by(second)
        if second.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"The rows of validation_data have shape {second.shape[1:]}, but those of x "
                f"have {first.shape[1:]}. Give both the same."
            )
        return joined([first, second])

    return {name: join(columns[name], extra[name]) for name in columns}, usable
