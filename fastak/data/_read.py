"""Reads `fit`'s arguments into specs, a source and folds."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fastak import _checks
from fastak.data._dataset import Dataset, inputs_of, targets_of
from fastak.data._leaks import repeating_id
from fastak.data._pairing import count, paired, take, without_left_out
from fastak.data._relations import related, times_of
from fastak.data._sampling import affordable_rows, narrow, rows_to_score
from fastak.data._splits import Fold, Splitting
from fastak.data._target_selection import TargetSelector
from fastak.data._weighting import row_weights
from fastak.data.columns._arrays import as_array
from fastak.data.columns._concatenated import ConcatenatedArray, joined
from fastak.data.columns._sources import ColumnData, Source
from fastak.data.loaders._directories import FolderDataset
from fastak.data.loaders._streams import Ranks, Stream, as_stream
from fastak.data.photos import Decoding, PhotoColumn
from fastak.data.specs._base import InputSpec, Specs, TargetSpec
from fastak.data.specs._table import RawTable, TableSpec
from fastak.data.specs._targets import LabelSpec, labelled
from fastak.data.tables import select

Reader = Callable[[Any, str], Any]  # takes data, and the name to call it by in errors


class InputNode(Protocol):
    _row_ranks: Ranks  # the ranks that one row may have, which tell a stream's rows from batches
    _is_ordered: bool  # a row is read together with the rows before it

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
    time_limit: float = math.inf,
) -> Dataset:
    """Infer the specs, encode the rows and split them. With no split or validation, all train.

    With `like`, an earlier fit's specs, a table keeps only the features of that fit. Where reading
    all rows would take too much of `time_limit`, a sample is read.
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
    xs, ys, extras, positions = _opened(
        _parts(x, len(inputs), "x"),
        _parts(y, len(heads), "y"),
        [node._open for node in inputs],
        [head._cells for head in heads],
        sample_weight=sample_weight,
        groups=splitting and splitting.groups,
    )
    for number, (name, data) in enumerate(xs.items()):
        if (
            isinstance(data, RawTable)
            and like
            and isinstance(spec := like.inputs[number], TableSpec)
        ):
            names = [column.name for column in spec.columns if column.type != "ignore"]
            data.frame = data.frame[[own.name for own in select(data.frame, names, name)]]
        elif isinstance(data, RawTable):
            narrow(data, name, time_limit)
        elif getattr(data, "size", 1) == 0:
            as_array(data, name)  # raises an error that says what is empty, before targets are read
    wanted = list(_each([head._inspect for head in heads], ys).values())
    if (kept := affordable_rows(xs, ys, wanted, time_limit)) is not None:
        if any(node._is_ordered for node in inputs):  # ordered inputs need consecutive rows
            kept = np.arange(len(kept)) + max(map(count, xs.values())) - len(kept)
        xs, ys, extras = (
            {name: take(data, kept) if count(data) else data for name, data in part.items()}
            for part in (xs, ys, extras)
        )
        positions = kept if positions is None else positions[kept]
    specs = Specs(tuple(_each([node._inspect for node in inputs], xs).values()), tuple(wanted))
    specs = specs.following(like) if like else specs
    columns, usable = _encode(specs, xs, ys, "")
    targets = [(s, columns[n]) for s, n in zip(specs.targets, targets_of(specs), strict=True)]
    weights = row_weights(targets, usable, class_weight, extras["sample_weight"])
    files = _files_of(columns)
    columns, usable = _decoded(columns, usable, decoding, "training")
    rows, units = np.flatnonzero(usable), None
    strata = next((s for spec, y in targets if (s := spec.strata(y[usable])) is not None), None)
    if splitting is not None:
        splitting = _in_time(replace(splitting, groups=extras["groups"]), xs, specs, usable, strata)
    by_row = splitting is not None and splitting.groups is None and not splitting.is_forward
    ids = repeating_id(xs, specs.inputs, targets, is_split_by_row=by_row)
    del xs  # a table's cells can take more memory than all that follows
    if validation_data is not None:
        columns, scored, later = _append(specs, columns, validation_data, decoding)
        files = [*(files or [""] * len(usable)), *later] if later else []
        weights = np.concatenate([weights, np.ones(len(scored), "float32")])
        folds = [Fold(rows, len(usable) + np.flatnonzero(scored))]
    elif splitting is None:
        folds = [Fold(rows, rows[:0])]
    else:
        features = [columns[name] for name in inputs_of(specs)]
        if by_row:
            tabular = all(spec.is_tabular for spec in specs.inputs)
            splitting = replace(splitting, related=related(features, ids, tabular=tabular))
        folds = splitting.folds(usable, strata, seed, *rows_to_score(specs, features, time_limit))
        if (found := splitting.units(usable)).max() + 1 < len(found):
            units = np.zeros(len(usable), "int64")
            units[rows] = found
    if not all(weights[fold.train].any() for fold in folds):
        raise ValueError("The weights of all the rows left to train on are zero.")
    for number, (_, column) in enumerate(targets):
        if not all(labelled(column[fold.train]).any() for fold in folds):
            raise ValueError(f"y[{number}] has too few targets to both train and validate on.")
    start = 0 if validation_data is None else len(usable)
    return Dataset(
        specs,
        Source({**columns, "weight": weights}),
        folds,
        validation_start=start,
        positions=positions,
        units=units,
        files=files,
        is_forward=splitting is not None and splitting.times is not None,
    )


def _files_of(columns: Mapping[str, Any]) -> Sequence[str]:
    return first.paths if isinstance(first := columns.get("x0"), PhotoColumn) else []


def encode_inputs(specs: Specs, x: Any) -> list[ColumnData]:
    if isinstance(x := as_stream(x), Stream):
        x = x.read("x", [spec.row_ranks for spec in specs.inputs], labelled=False)[0]
    parts = paired(_parts(x, len(specs.inputs), "x"))
    return _flat(_each([spec.encode for spec in specs.inputs], parts))


def encode_rows(
    specs: Specs, x: Any, y: Any, where: str = "", sample_weight: Any = None, by: Any = None
) -> tuple[dict[str, Any], np.ndarray]:
    """Return the columns of a source, and which rows have a target for any head.

    `by` is a column's name or a label for each row, and is returned as the column "by".
    """
    if isinstance(x := as_stream(x), Stream):
        x, y, weights = _spooled(x, y, [spec.row_ranks for spec in specs.inputs], f"{where}x")
        if weights is not None:
            _checks.warn(f"The weights in {where}x are not used: they affect training only.")
    xs, ys, extras, _ = _opened(
        _parts(x, len(specs.inputs), f"{where}x"),
        _parts(y, len(specs.targets), f"{where}y"),
        [spec.open for spec in specs.inputs],
        [spec.cells for spec in specs.targets],
        sample_weight=sample_weight,
        by=by,
    )
    columns, usable = _encode(specs, xs, ys, where)
    if by is not None:
        columns["by"] = np.asarray(extras["by"])
        if columns["by"].shape != usable.shape:
            raise ValueError(
                f"by must name a table's column, or have a label for each of {len(usable):,} rows."
            )
    return columns | {"weight": row_weights((), usable, None, extras["sample_weight"])}, usable


def _opened(
    xs: Mapping[str, Any],
    ys: Mapping[str, Any],
    openers: Sequence[Reader],
    kinds: Sequence[str],
    **extras: Any,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any], np.ndarray | None]:
    """Open the inputs, take the columns that the other arguments name, and pair all their rows."""
    given = paired({**xs, **ys, **extras})
    named = TargetSelector(opened := _each(openers, {name: given[name] for name in xs}))
    if "by" in extras:  # from a copy, since the column may also be a feature
        given["by"] = TargetSelector(
            {n: copy.copy(x) if isinstance(x, RawTable) else x for n, x in opened.items()}
        ).take(given["by"], "labels")
    for name, kind in zip(ys, kinds, strict=True):
        given[name] = named.targets(given[name], kind)
    for name in (name for name in extras if name != "by"):
        given[name] = named.take(given[name], "identifiers" if name == "groups" else "numbers")
    given, positions = without_left_out(given | opened)
    xs, ys, extras = ({name: given[name] for name in part} for part in (xs, ys, extras))
    return xs, ys, extras, positions


def _in_time(
    splitting: Splitting, xs: Mapping[str, Any], specs: Specs, usable: np.ndarray, strata: Any
) -> Splitting:
    """Make the split go forward if the rows are in time order, and their classes allow it."""
    if any(spec.ordered for spec in specs.inputs):
        return splitting.in_order()
    if not splitting.is_automatic or (times := times_of(xs, specs.inputs)) is None:
        return splitting
    if any(isinstance(spec, LabelSpec) for spec in specs.targets):
        is_late = times[usable] > np.median(times[usable])
        early, late = strata[~is_late], strata[is_late]
        if len(np.unique(late)) < 2 or np.isin(late, early).mean() < 0.5 or np.ptp(early) == 0:
            return splitting  # the rows are sorted by class too
    return replace(splitting, times=times)


def _spooled(stream: Stream, y: Any, ranks: Sequence[Ranks], name: str) -> tuple[Any, Any, Any]:
    x, own, weights = stream.read(name, ranks, labelled=y is None)
    return x, own if y is None else y, weights


def _decoded(
    columns: dict[str, Any], usable: np.ndarray, decoding: Decoding, role: str
) -> tuple[dict[str, Any], np.ndarray]:
    """Decode the photos. A row that there was no time to decode is no longer `usable`."""
    for name, column in columns.items():
        if isinstance(column, PhotoColumn):
            columns[name], done = decoding(column, f"{role} {name}")
            usable = usable & done
    return columns, usable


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
    """Return the data of each input or head, under the name that errors call it by."""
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
    """Join the columns of all inputs or heads in one list, and check that their lengths match."""
    listed = {n: list(x.values()) if isinstance(x, dict) else [x] for n, x in encoded.items()}
    if len({len(columns[0]) for columns in listed.values()}) > 1:
        found = ", ".join(f"{name} has {len(columns[0])}" for name, columns in listed.items())
        raise ValueError(f"The numbers of rows must be the same, but {found}.")
    return [column for columns in listed.values() for column in columns]


def _append(
    specs: Specs, columns: dict[str, Any], validation_data: Any, decoding: Decoding
) -> tuple[dict[str, Any], np.ndarray, Sequence[str]]:
    """Append the validation rows. Also return which of them have a target, and their files."""
    if isinstance(as_stream(validation_data), Stream | str | os.PathLike):
        validation_data = validation_data, None
    if not isinstance(validation_data, list | tuple) or len(validation_data) != 2:
        raise ValueError(
            "validation_data must be a pair, (x, y), or a dataset or a folder that holds its own "
            "labels. Weights affect training only."
        )
    x, y = validation_data
    extra, usable = encode_rows(specs, x, y, where="validation_data's ")
    files, hurried = _files_of(extra), replace(decoding, seconds=decoding.seconds / 4)
    extra, usable = _decoded(extra, usable, hurried, "validation")

    def join(first: Any, second: Any) -> ColumnData:
        if not isinstance(first, np.ndarray | ConcatenatedArray):
            return first.followed_by(second)
        if second.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"The rows of validation_data have shape {second.shape[1:]}, but those of x "
                f"have {first.shape[1:]}. Give both the same."
            )
        return joined([first, second])

    return {name: join(columns[name], extra[name]) for name in columns}, usable, files
