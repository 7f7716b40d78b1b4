"""The exported model in the user's units, where training took a constant off large numbers.

Such inputs and outputs are float64, since float32 would lose their last digits.
"""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np

from fastak.backend import reapply, tensorflow_serving
from fastak.data import Specs
from fastak.layers import CellModel, single


def with_shifts(model: keras.Model, specs: Specs) -> keras.Model:
    """Wrap `model` to subtract the specs' shifts from its inputs, and add them to its outputs."""
    after = output_shifts(specs, len(model.outputs))
    if all(shift is None for shift in (*specs.input_shifts, *after)):
        return model
    tensorflow_serving("Exporting numbers that lie so far from zero takes float64. That")
    inputs, shifted = [], []
    for x, shift in zip(model.inputs, specs.input_shifts, strict=True):
        dtype = x.dtype if shift is None else "float64"
        inputs.append(own := keras.Input(x.shape[1:], dtype=dtype, name=x.name))
        shifted.append(own if shift is None else keras.ops.cast(_adding(-shift)(own), x.dtype))
    outputs = reapply(model, shifted)
    for index, (name, shift) in enumerate(zip(model.output_names, after, strict=True)):
        if shift is not None:
            model.get_layer(name).name = f"{name}_shifted"
            outputs[index] = _adding(shift, name)(outputs[index])
    return CellModel(single(inputs), single(outputs))


def _adding(shift: np.ndarray, name: str | None = None) -> keras.Layer:
    return keras.layers.Rescaling(1.0, shift.tolist(), dtype="float64", name=name)


def output_shifts(specs: Specs, outputs: int) -> list[np.ndarray | None]:
    """List the shift to add to each output. A single head's second output holds its quantiles."""
    shifts = [spec.shift for spec in specs.targets]
    return [*shifts, None if shifts[0] is None else shifts[0][:, None]][:outputs]


def unshifted(inputs: Sequence[np.ndarray], specs: Specs) -> list[np.ndarray]:
    """Add the shifts back to encoded inputs, as the model from `with_shifts` takes them."""
    pairs = zip(inputs, specs.input_shifts, strict=True)
    return [x if shift is None else x + shift for x, shift in pairs]
