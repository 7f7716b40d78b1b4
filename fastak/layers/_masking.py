"""Layers that let padded sequences through cuDNN and pooling.

cuDNN takes only masks that are right-padded and leave each row at least one step. It also emits
zeros at masked steps, where the generic loop repeats its last output. Packing before a recurrent
stack and unpacking after it hides both differences, whatever the mask.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import layers, ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, register


class ExplicitMask(Layer):
    """A layer that takes its mask as an input, and does not pass Keras's implicit one on."""

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return None


@register
class Pack(ExplicitMask):
    """Moves each row's real steps to the front. An all-padding row gets one step of zeros."""

    def call(self, sequences: Any, present: Any) -> tuple[Any, Any]:
        order, packed_mask = _packing(present)
        zeroed = _zeroed(sequences, present)
        return ops.take_along_axis(zeroed, order[..., None], axis=1), packed_mask

    def compute_output_spec(self, sequences: Any, present: Any) -> tuple[Any, Any]:
        return _like(sequences), _like(present)


@register
class Unpack(Layer):
    """Undoes `Pack` for `[sequences, present]`. Masked steps are zero, and masked again."""

    def call(self, inputs: Sequence[Any]) -> Any:
        sequences, present = inputs
        return _zeroed(ops.take_along_axis(sequences, _slots(present)[..., None], axis=1), present)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def compute_mask(self, inputs: Sequence[Any], previous_mask: Any = None) -> Any:
        return ops.copy(inputs[1])


@register
class ZeroPadding(ExplicitMask):
    """Sets masked steps to zero, for layers that know nothing of masks."""

    def call(self, sequences: Any, present: Any) -> Any:
        return _zeroed(sequences, present)

    def compute_output_spec(self, sequences: Any, present: Any) -> Any:
        return _like(sequences)


@register
class MaskedPooling(ExplicitMask):
    """The mean or the maximum of each row's real steps; zero if it has none."""

    def __init__(self, maximum: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.maximum = maximum

    def call(self, sequences: Any, present: Any) -> Any:
        lengths = ops.sum(ops.cast(present, "float32"), axis=1, keepdims=True)
        if self.maximum:
            largest = ops.max(ops.where(present[..., None], sequences, -3e38), axis=1)
            return ops.where(lengths > 0, largest, 0.0)
        return ops.sum(_zeroed(sequences, present), axis=1) / ops.maximum(lengths, 1.0)

    def compute_output_spec(self, sequences: Any, present: Any) -> Any:
        return _like(sequences, (sequences.shape[0], sequences.shape[-1]))


class _PassesMask:
    """A mixin that stops Keras's recurrent layers from warning that they have lost a mask."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_masking = True


@register
class MaskedLSTM(_PassesMask, layers.LSTM):
    pass


@register
class MaskedGRU(_PassesMask, layers.GRU):
    pass


@register
class MaskedBidirectional(_PassesMask, layers.Bidirectional):
    pass


@framework.integer_arithmetic
def _packing(present: Any) -> tuple[Any, Any]:
    """Return the source step of each packed position, and the mask of the packed steps."""
    lengths = ops.sum(ops.cast(present, "int32"), axis=1, keepdims=True)
    steps = ops.cumsum(ops.ones_like(present, dtype="int32"), axis=1)
    return ops.argsort(_slots(present), axis=1), steps <= ops.maximum(lengths, 1)


@framework.integer_arithmetic
def _slots(present: Any) -> Any:
    """Return each step's packed position: real steps first, in order, and then the padding."""
    real = ops.cast(present, "int32")
    after = ops.sum(real, axis=1, keepdims=True) + ops.cumsum(1 - real, axis=1)
    return ops.where(present, ops.cumsum(real, axis=1), after) - 1


def _zeroed(sequences: Any, present: Any) -> Any:
    return ops.where(present[..., None], sequences, 0.0)


def _like(tensor: Any, shape: Shape | None = None) -> Any:
    return type(tensor)(shape or tensor.shape, tensor.dtype)
