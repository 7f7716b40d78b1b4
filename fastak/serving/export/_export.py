"""Writes a model for another runtime, and keeps it only if that runtime gives the same answers."""

from __future__ import annotations

import bisect
import contextlib
import functools
import json
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak import _checks, _files
from fastak._version import __version__
from fastak.backend import (
    SharedScope,
    framework,
    in_float32,
    reapply,
    sublayers,
    tensorflow_serving,
)
from fastak.data import LabelSpec
from fastak.layers import RandomImageLayer, single
from fastak.serving import _strings
from fastak.serving._decoder import OutputDecoder
from fastak.serving._predictor import Predictor
from fastak.serving._shifts import output_shifts, unshifted, with_shifts
from fastak.serving._signature import signatures_of
from fastak.serving.export import _description, _examples
from fastak.serving.export._runtimes import FORMATS, ExportFormat

TOLERANCE = 1e-4  # relative to the largest value, or to 1 if that is more
_MAX_TIPPED = 0.005  # Untuned. The share of counts that rounding may change by 1.
_SHIFTED_LENIENCE = 100  # Untuned. A batch may show little of the values' spread.
_MADE_UP_ROWS = 7
_DESCRIPTION = "fastak.json"  # in a SavedModel's folder
_SAVED_MODEL = {_DESCRIPTION, "saved_model.pb", "fingerprint.pb", "variables", "assets"}

Batch = Sequence[np.ndarray]


@in_float32
def export(
    predictor: Predictor,
    decoder: OutputDecoder,
    path: Path,
    name: Any,
    rows: Batch,
    *,
    strings: bool,
    named_outputs: bool,
) -> None:
    """Write the model, and check it on made-up inputs and on `rows`, which may be empty."""
    name = name or _format_of(path)
    _checks.one_of("format", name, FORMATS)
    tensorflow_serving("export")
    form, specs, signatures = FORMATS[name], predictor.specs, signatures_of(predictor.specs)
    form.check_installed(name)
    if strings and name == "litert":
        raise ValueError("LiteRT takes strings only as bytes. Leave strings unset, or use ONNX.")
    _check_place(path, folder=not form.suffix)

    batches: list[Batch] = [_examples.made_up(signatures, _MADE_UP_ROWS)] + [rows] * bool(rows)
    # From compute capability 8.0, a GPU rounds the operands of float32 products to 10 bits.
    exact = Predictor(specs, predictor.factory, predictor.kernels.on_cpu())
    reference = predictor if exact.kernels is predictor.kernels else exact
    batches = [unshifted(batch, specs) for batch in batches]
    expected = [_answers(reference, batch) for batch in batches]
    for several in (batches, expected):  # a converter may have fixed the batch size
        several.append([array[:1] for array in several[0]])
    with (
        framework.on_cpu(),
        tempfile.TemporaryDirectory(_files.DRAFT_SUFFIX, ".", path.parent) as at,
    ):
        model = _for_inference(with_shifts(predictor.factory(), specs), unroll=name == "litert")
        draft = Path(at, f"model{form.suffix}")
        heads = _description.output_names(decoder, signatures)
        write, fed, taken, labels = form.write, batches, model, dict[int, str]()
        if strings:
            parts, taken = [x.name for x in model.inputs], _strings.with_strings(model, specs)
            fed = [_listed(_strings.as_strings(batch, specs, parts)) for batch in batches]
        if strings and name == "onnx":
            from fastak.serving.export.onnx._writing import Columns
            from fastak.serving.export.onnx._writing import write as write_onnx

            inputs = dict(
                zip(_strings.keys_of(signatures, parts), _listed(taken.input), strict=True)
            )
            names, labels = _names_with_labels(list(inputs), heads, decoder)
            write = functools.partial(
                write_onnx, columns=Columns(signatures, inputs, decoder, labels)
            )
        else:
            model, batches = _plainly_named(taken), fed
            inputs = {x.name: x for x in model.inputs}
            names = _plain_names(heads if named_outputs else [], "output", list(inputs))
        try:
            with _quiet:
                write(model, draft, names)
            outputs = _compare(form, draft, inputs, fed, expected, names)
        except Exception as error:
            raise ValueError(
                f"{_culprit(model, form, Path(at), batches)} cannot be exported as {name!r} "
                f"({_reason(error)}). Nothing was written. Try another format, or narrow models=."
            ) from error
        described = _description.outputs(decoder, model, outputs, signatures)
        description = {
            "format": name,
            "fastak": __version__,
            "inputs": _description.inputs(signatures, inputs, strings),
            "outputs": [*described, *_description.labels(decoder, labels)],
        }
        _keep(draft, path, json.dumps(description, indent=1))


def _format_of(path: Path) -> str:
    """Choose the format that a path's suffix names. The ".2" of "model_v1.2" is not a suffix."""
    suffix = path.suffix.lower() if re.fullmatch(r"\.[a-zA-Z][a-zA-Z\d]*", path.suffix) else ""
    for name, form in FORMATS.items():
        if form.suffix == suffix:
            return name
    raise ValueError(
        f"export writes .onnx, .tflite, or a SavedModel folder without a suffix, and not {suffix}. "
        "For a Keras file call export_model().save(path), and for fastak's own save(path). To have "
        "this name all the same, pass format=."
    )


def _answers(predictor: Predictor, batch: Batch) -> Batch:
    """Return what `predict` gives, for inputs in the form that the export takes."""
    specs = predictor.specs
    pairs = zip(batch, specs.input_shifts, strict=True)
    outputs = predictor.outputs([x if c is None else (x - c).astype("float32") for x, c in pairs])
    shifts = output_shifts(specs, len(outputs))
    return [x if c is None else x + c for x, c in zip(outputs, shifts, strict=True)]


def _check_place(path: Path, *, folder: bool) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"export takes a path in a folder that exists, but got {path}.")
    if path.exists() and path.is_dir() != folder:
        raise ValueError(f"This format is a {'folder' if folder else 'file'}, but {path} is not.")
    if path.is_dir() and (foreign := set(os.listdir(path)) - _SAVED_MODEL):
        raise ValueError(f"{path} holds {min(foreign)!r}, which would be lost. Name a new folder.")


def _keep(draft: Path, path: Path, description: str) -> None:
    if draft.is_file():
        with _files.atomic(path.with_name(f"{path.name}.json")) as file:
            file.write(description.encode())
            os.replace(draft, path)
        return
    (draft / _DESCRIPTION).write_text(description)
    old = draft.with_name("old")  # deleted with the temporary folder
    if path.exists():
        path.rename(old)
    try:
        draft.rename(path)
    except BaseException:
        with contextlib.suppress(OSError):
            old.rename(path)
        raise


def _for_inference(model: keras.Model, *, unroll: bool) -> keras.Model:
    """Rebuild the model without its random layers, whose state converters take for variables."""

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        idle = isinstance(layer, RandomImageLayer) and layer._warp.crop is None
        return args[0] if idle or type(layer) is keras.layers.Dropout else layer(*args, **kwargs)

    for layer in sublayers(model):
        if isinstance(layer, keras.layers.RNN):
            layer.use_cudnn = False
            layer.unroll |= unroll  # LiteRT's runtime refuses the loop that its converter writes
    return keras.Model(model.input, single(reapply(model, model.inputs, call)))


def _plainly_named(model: keras.Model) -> keras.Model:
    """Rebuild the model with a list of inputs, under names that no converter changes."""
    given = _listed(model.input)
    names = _plain_names([x.name for x in given], "input")
    inputs = [
        keras.Input(x.shape[1:], dtype=x.dtype, name=name)
        for x, name in zip(given, names, strict=True)
    ]
    new = dict(zip(map(id, given), inputs, strict=True))
    outputs = reapply(model, [new[id(x)] for x in model.inputs])
    return keras.Model(single(inputs), single(outputs))


def _plain_names(names: Sequence[str], prefix: str, taken: Sequence[str] = ()) -> list[str]:
    """Make distinct lower-case identifiers. Taken or unusable names get `prefix` and an index."""
    plain = list(taken)
    for number, given in enumerate(names, len(taken)):
        name = re.sub("[^a-z0-9]+", "_", given.lower()).strip("_")
        while not name[:1].isalpha() or name in plain:
            name = f"{prefix}_{number}_{name}".rstrip("_")
        plain.append(name)
    return plain[len(taken) :]


def _names_with_labels(
    taken: Sequence[str], outputs: Sequence[str], decoder: OutputDecoder
) -> tuple[list[str], dict[int, str]]:
    """Return names for the outputs, and for each classifying head's labels by the head's index."""
    heads = [number for number, spec in enumerate(decoder.specs) if isinstance(spec, LabelSpec)]
    labels = [f"{decoder.names[n]}_labels" if len(decoder.specs) > 1 else "labels" for n in heads]
    names = _plain_names([*outputs, *labels], "output", taken)
    return names[: len(outputs)], dict(zip(heads, names[len(outputs) :], strict=True))


def _listed(inputs: Any) -> list[Any]:
    return list(inputs.values()) if isinstance(inputs, dict) else keras.tree.flatten(inputs)


def _compare(
    form: ExportFormat,
    path: Path,
    inputs: Mapping[str, Any],
    batches: Sequence[Batch],
    expected: Sequence[Batch],
    names: Sequence[str] = (),
) -> list[str]:
    """Run an export, and raise unless its answers are as expected. Returns its outputs' names."""
    with _quiet:
        run = form.open(path)
    for batch, wanted in zip(batches, expected, strict=True):
        given = zip(inputs.items(), batch, strict=True)
        found = run({n: a if x.dtype == "string" else a.astype(x.dtype) for (n, x), a in given})
        found = {name: found[name] for name in names or found}
        for output, right in zip(found.values(), wanted, strict=True):
            # Only values with a shift are float64, and their size says nothing of their precision.
            sizes = right - right[:1] if right.dtype == np.float64 else right
            bound = TOLERANCE * np.abs(sizes[np.isfinite(sizes)]).max(initial=1)
            bound *= _SHIFTED_LENIENCE if right.dtype == np.float64 else 1
            if output.shape != right.shape:
                raise ArithmeticError(f"it gives shape {output.shape}, and not {right.shape}")
            is_off = ~np.isclose(output, right, rtol=0, atol=bound, equal_nan=True)
            # The quantile of a count is rounded, so the last digit can tip a few of them over.
            is_tipped = (np.abs(output - right) == 1) & (right % 1 == 0) & (right + output > 1)
            if (is_off & ~is_tipped).any() or is_off.sum() > 1 + _MAX_TIPPED * is_off.size:
                raise ArithmeticError(f"its answers are off by {np.abs(output - right).max():.2g}")
    return list(found)


def _culprit(model: keras.Model, form: ExportFormat, folder: Path, batches: Sequence[Batch]) -> str:
    """Name the first layer at which the export fails, by bisecting over prefixes of the model."""
    steps: list[tuple[Any, list[Any]]] = []

    def record(layer: Any, *args: Any, **kwargs: Any) -> Any:
        result = layer(*args, **kwargs)
        steps.append((layer, keras.tree.flatten(result)))
        return result

    def fails(last: int) -> bool:
        numeric = [x for x in model.inputs if x.dtype != "string"]
        tensors = [*numeric, *(x for _, made in steps[: last + 1] for x in made)]
        try:
            start = keras.Model(model.input, [ops.cast(x, "float32") * 1.0 for x in tensors])
            fed = (keras.tree.map_structure(ops.convert_to_tensor, single(b)) for b in batches)
            expected = [framework.to_host(keras.tree.flatten(start(x))) for x in fed]
            with _quiet:
                form.write(start, path := folder / f"start_{last}{form.suffix}", ())
            _compare(form, path, {x.name: x for x in start.inputs}, batches, expected)
        except Exception:
            return True
        return False

    reapply(model, model.inputs, record)
    first = bisect.bisect_left(range(len(steps)), True, key=fails)
    if first == len(steps):
        return "This model"
    return f"The layer {steps[first][0].name!r} ({type(steps[first][0]).__name__})"


def _reason(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    # LiteRT lists the operations that it lacks on such lines.
    lacking = (line for line in lines if re.match("(Custom|TF Select) ops: ", line))
    return next(lacking, lines[0])[:300]


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Silence the converters. They log what they skip and go on, so only a run tells anything."""
    loggers = [logging.getLogger(name) for name in ("absl", "tensorflow", "tf2onnx")]
    levels = [logger.level for logger in loggers]
    with _checks.ignoring():
        for logger in loggers:
            logger.setLevel(logging.CRITICAL + 1)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


_quiet = SharedScope(_silenced)
