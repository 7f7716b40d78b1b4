"""The JSON that goes with an export. docs/serving.md describes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from fastak.data import ImageSpec, LabelSpec, TargetSpec
from fastak.data.series import HistorySpec
from fastak.serving._decoder import OutputDecoder
from fastak.serving._signature import InputSignature

_ZEROS = "UTF-8, padded with zeros to any one length"
# For each kind of input: its encoding and its missing value. A second pair applies with strings.
_ENCODINGS: dict[str, tuple[tuple[str, str | None], ...]] = {
    "pixels": (("height, width and any channels", None),),
    "array": (("numbers", None),),
    "text": ((_ZEROS, "all zeros"), ("UTF-8", "the empty string")),
    "categories": ((_ZEROS, "all zeros"), ("UTF-8", "the empty string")),
    "numbers": (("numbers", "NaN"),),
    "wide_numbers": (("the nearest float32, and what that lacks", "NaN"), ("numbers", "NaN")),
    "dates": (
        ("days since 1970-01-01 and seconds since midnight, in UTC", "NaN"),
        ("ISO 8601, in UTC", "the empty string"),
    ),
}
_OF_DATES = {
    "date_effects": "as model_inputs gives them; zeros for no effect",
    "holidays": "the days off in each step, and the weeks to the nearest, from -1 to 1",
}


def inputs(
    signatures: Sequence[InputSignature], tensors: Mapping[str, Any], strings: bool
) -> list[dict[str, Any]]:
    described = (entry for signature in signatures for entry in _entries(signature, strings))
    return [{**_tensor(*x), **entry} for x, entry in zip(tensors.items(), described, strict=True)]


def outputs(
    decoder: OutputDecoder,
    model: keras.Model,
    names: Sequence[str],
    signatures: Sequence[InputSignature],
) -> list[dict[str, Any]]:
    meanings = [
        {"head": head, **_meaning(positive, spec, decoder.threshold, signatures[0])}
        for head, spec, positive in zip(
            decoder.names, decoder.specs, decoder.positives, strict=True
        )
    ]
    if decoder.levels:
        meanings.append(meanings[0] | {"holds": "quantiles", "quantiles": list(decoder.levels)})
    found = zip(names, model.outputs, meanings, strict=True)
    return [_tensor(name, x) | meaning for name, x, meaning in found]


def labels(decoder: OutputDecoder, names: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    """Describe the label outputs, whose `names` are keyed by the index of their head."""
    for head, name in names.items():
        dtype, shape = labels_layout(decoder.specs[head])
        tensor = {"name": name, "dtype": dtype, "shape": [None, *shape]}
        yield tensor | {"head": decoder.names[head], "holds": "labels"}


def labels_layout(spec: Any) -> tuple[str, list[int]]:
    """Return the dtype of an output of labels, and the shape of one row."""
    if spec.form == "multi_label":
        return "int64", [spec.width]
    dtype = plain_labels(spec).dtype
    return "string" if dtype.kind == "U" else dtype.name, []


def plain_labels(spec: LabelSpec) -> np.ndarray:
    """List the classes as numbers, truth values or strings."""
    listed = spec.labels.tolist()
    if (array := np.array(listed)).dtype.kind in "bif":
        return array
    return np.array(
        [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in listed]
    )


def output_names(decoder: OutputDecoder, signatures: Sequence[InputSignature]) -> list[str]:
    """Name each output after its head, or with a single head after what the output holds."""
    if len(decoder.names) > 1:
        return list(decoder.names)
    meaning = _meaning(decoder.positives[0], decoder.specs[0], decoder.threshold, signatures[0])
    return [meaning["holds"], *["quantiles"] * bool(decoder.levels)]


def _tensor(name: str, x: Any) -> dict[str, Any]:
    return {"name": name, "dtype": x.dtype, "shape": list(x.shape)}


def _entries(signature: InputSignature, strings: bool) -> Iterator[Mapping[str, Any]]:
    encoding, missing = _ENCODINGS[signature.holds][-1 if strings else 0]
    entry: dict[str, Any] = {"holds": signature.holds, "encoding": encoding, "missing": missing}
    if isinstance(signature.spec, ImageSpec):
        entry["range"] = signature.spec.white and [0, signature.spec.white]
    if isinstance(signature.spec, HistorySpec) and signature.holds == "array":
        entry["missing"] = "NaN"
        if signature.part in _OF_DATES:
            entry["encoding"] = _OF_DATES[signature.part]
        else:
            entry["columns"] = list(signature.spec.format.targets)
    names = [column.name for column in signature.columns]
    for some in [[name] for name in names] if strings and names else [names]:
        yield {**entry, "columns": some} if some else entry


def _meaning(
    positive: int, spec: TargetSpec, threshold: float, first: InputSignature
) -> dict[str, Any]:
    if isinstance(spec, LabelSpec):
        classes = [
            c.decode(errors="replace") if isinstance(c, bytes) else c for c in spec.labels.tolist()
        ]
        return {
            "holds": "probabilities",
            "classes": classes,
            "multi_label": spec.form == "multi_label",
            "threshold": threshold if spec.has_threshold else None,
            "positive": classes[positive] if spec.is_binary else None,
        }
    if not isinstance(first.spec, HistorySpec):
        return {"holds": "values"}
    return {
        "holds": "forecasts",
        "steps": first.spec.ahead.tolist(),
        "columns": list(first.spec.format.targets),
        "quantiles": list(getattr(spec, "quantiles", ())),
    }
