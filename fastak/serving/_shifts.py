"""The exported model in the user's units, where training took a constant off large numbers."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np

from fastak import _checks
from fastak.backend import reapply
from fastak.data import Specs
from fastak.layers import single


def with_shifts(model: keras.Model, specs: Specs) -> keras.Model:
    """A model that subtracts the specs' shifts from its inputs, and adds them to its outputs."""
    after = [spec.shift for spec in specs.targets]
    if all(shift is None for shift in (*specs.input_shifts, *after)):
        return model
    _checks.warn(
        "The targets are so far from zero, for their spread, that the exported model's float32 "
        "loses precision that predict keeps. To keep it, subtract a constant before fit."
    )
    inputs = [keras.Input(x.shape[1:], dtype=x.dtype, name=x.name) for x in model.inputs]
    shifted = [
        x if shift is None else keras.layers.Rescaling(1.0, (-shift).tolist())(x)
        for x, shift in zip(inputs, specs.input_shifts, strict=True)
    ]
    outputs = reapply(model, shifted)
    for index, (name, shift) in enumerate(zip(model.output_names, after, strict=True)):
        if shift is not None:
            model.get_layer(name).name = f"{name}_shifted"
            outputs[index] = keras.layers.Rescaling(1.0, shift.tolist(), name=name)(outputs[index])
    return keras.Model(single(inputs), single(outputs))


def unshifted(inputs: Sequence[np.ndarray], specs: Specs) -> list[np.ndarray]:
    """Encoded inputs as that model takes them."""
    pairs = zip(inputs, specs.input_shifts, strict=True)
    return [x if shift is None else (x + shift).astype(x.dtype) for x, shift in pairs]
