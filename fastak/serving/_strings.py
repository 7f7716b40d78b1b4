"""The exported model with strings for inputs, and a table as a dict of its columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import reapply
from fastak.data import MISSING, Specs
from fastak.data.tables import Column, ColumnConverter
from fastak.layers import CATEGORY_BYTES, CellModel, IsoDates, Narrow, StringBytes, single
from fastak.serving._signature import InputSignature, signatures_of

Rules = list[tuple[str, str]]
BLANKS = r"\s\x00\x0b\x{85}\x{200b}\x{feff}\p{Z}"
CLEAN = [(f"^[{BLANKS}]+|[{BLANKS}]+$", ""), (r"[\x00\x{a0}]", " ")]


def with_strings(model: keras.Model, specs: Specs) -> keras.Model:
    signatures = signatures_of(specs)
    keys = iter(keys_of(signatures, [x.name for x in model.inputs]))
    inputs, joined = {}, []
    for signature, x in zip(signatures, model.inputs, strict=True):
        cells = []
        for column in signature.columns or [None]:  # type: ignore[list-item]
            shape, dtype, layer = _reader(signature, column, x.dtype)
            key = next(keys).replace("/", "_")  # Keras allows no slash in a name
            inputs[key] = keras.Input(shape, dtype=dtype, name=key)
            cells.append(layer(inputs[key]) if layer else inputs[key])
        joined.append(ops.stack(cells, axis=signature.axis) if signature.is_stacked else cells[0])
    return CellModel(_structure(signatures, inputs), single(reapply(model, joined)))


def as_strings(arrays: Sequence[np.ndarray], specs: Specs, names: Sequence[str]) -> Any:
    """Convert the plain model's inputs, named `names`, to those of the `with_strings` model."""
    signatures, cells = signatures_of(specs), []
    for signature, x in zip(signatures, arrays, strict=True):
        if signature.holds in ("text", "categories"):
            x = np.ascontiguousarray(x).view(f"S{x.shape[-1]}")[..., 0]
            x = np.char.decode(x, "utf-8", "ignore").astype(object)
        elif signature.holds == "dates":
            times = (x.astype("float64") @ [86_400, 1]).astype("datetime64[s]")
            x = np.where(np.isnat(times), "", np.datetime_as_string(times)).astype(object)
        elif signature.is_stacked:
            x = (
                x.astype("float64").sum(-1)
                if signature.holds == "wide_numbers"
                else x.astype("float64")
            )
        cells += list(np.moveaxis(x, -1, 0)) if signature.is_stacked else [x]
    keys = (key.replace("/", "_") for key in keys_of(signatures, names))
    return _structure(signatures, dict(zip(keys, cells, strict=True)))


def keys_of(signatures: Sequence[InputSignature], names: Sequence[str]) -> list[str]:
    """Return each input's key: its column's name, prefixed if another column shares that name."""
    pairs = [
        (name, column.name if column else name)
        for signature, name in zip(signatures, names, strict=True)
        for column in signature.columns or [None]  # type: ignore[list-item]
    ]
    uses = Counter(key.replace("/", "_") for _, key in pairs)
    return [
        key if uses[key.replace("/", "_")] == 1 or key == name else f"{name}_{key}"
        for name, key in pairs
    ]


def _structure(signatures: Sequence[InputSignature], inputs: dict[str, Any]) -> Any:
    return (
        inputs
        if any(signature.columns for signature in signatures)
        else single(list(inputs.values()))
    )


def _reader(
    signature: InputSignature, column: Column | None, dtype: str
) -> tuple[tuple[Any, ...], str, Any]:
    """Return a column's input shape and dtype, and the layer that converts it for the model."""
    if signature.holds in ("pixels", "array"):
        return signature.shape, dtype, None
    if signature.holds == "text":
        return (), "string", StringBytes(rules_of(signature, column), 4 * signature.characters)
    shape = signature.shape[: signature.axis]
    if signature.holds == "dates":
        return shape, "string", IsoDates(rules_of(signature, column))
    if signature.holds == "categories":
        return shape, "string", StringBytes(rules_of(signature, column), CATEGORY_BYTES)
    markers = (signature.cells or ColumnConverter()).markers[1]
    return shape, "float64", Narrow(markers, signature.holds == "wide_numbers")


def rules_of(signature: InputSignature, column: Column | None) -> Rules:
    """List the replacements that tidy a column's strings as `predict` does."""
    marked = _blanking((signature.cells or ColumnConverter()).markers[0])
    if signature.holds == "text":
        return [*CLEAN, *marked]
    form = column.format if column else None
    rules = [*CLEAN, *marked, *_blanking(MISSING - {form.lower()} if form else MISSING, "(?i)")]
    return [*rules, *_spelling(form), *marked] if signature.holds == "categories" else rules


def _blanking(texts: Any, flags: str = "") -> Rules:
    # Python's escaping of a space or of a non-ASCII sign would be an error in RE2.
    options = "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for text in sorted(texts))
    return [(f"{flags}^(?:{options})$", "")] if options else []


def _spelling(form: str | None) -> Rules:
    """List the rules that spell categories as `fastak.data.tables` does in training."""
    rules = [("(?i)^true$", "True"), ("(?i)^false$", "False")]
    rules += [(r"^(-?(?:0|[1-9]\d*))\.0*$", r"\1"), (r"^(-?(?:0|[1-9]\d*)\.\d*[1-9])0+$", r"\1")]
    if form == "boolean":
        return [*rules, ("^1$", "True"), ("^0$", "False")]
    width = len(form) if form and not form.strip("0") else 0
    return rules + [(rf"^(\d{{{n}}})$", "0" * (width - n) + r"\1") for n in range(1, width)]
