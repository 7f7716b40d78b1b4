"""The base classes and helpers of fastak's layers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from fastak import _checks

Shape = tuple[int | None, ...]

# The registered name and the config of a layer are part of the saved format.
register = keras.saving.register_keras_serializable(package="fastak")

# The dtype of whole-number weights. Keras makes it int64 on TensorFlow, which would keep an int32
# variable on the host, out of a GPU's reach.
INT = "int"


def integers(weight: Any) -> Any:
    """Read a weight or an array as int32. Add the result with `+`: LiteRT lacks `ops.add`."""
    return ops.cast(ops.convert_to_tensor(weight), "int32")


class Layer(keras.Layer):
    """A layer that computes in float32 under any global policy, since 300,000 overflows float16.

    The config is the constructor's arguments, which the layer stores under the same names.

    Attributes:
        scales_inputs: Whether the outputs are of about unit size, so later layers may use float16.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def get_config(self) -> dict[str, Any]:
        names = inspect.signature(type(self).__init__).parameters
        own = {name: getattr(self, name) for name in names if name not in ("self", "kwargs")}
        return {**super().get_config(), **own}


class ImageLayer(Layer):
    """Takes one image or a batch, with the channels first or last."""

    def __init__(self, data_format: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format or keras.config.image_data_format()
        _checks.one_of("data_format", self.data_format, ("channels_last", "channels_first"))

    def _on_batch(self, function: Callable[[Any], Any], images: Any) -> Any:
        """Apply a function of (batch, height, width, channels) to images in the layer's format."""
        self._check_rank(images.shape)
        single, first = len(images.shape) == 3, self.data_format == "channels_first"
        x = images[None] if single else images
        x = function(ops.transpose(x, (0, 2, 3, 1)) if first else x)
        x = ops.transpose(x, (0, 3, 1, 2)) if first else x
        return ops.cast(x[0] if single else x, self.compute_dtype)

    def _sized(self, shape: Shape, size: tuple[int, int] | None) -> Shape:
        self._check_rank(shape)
        if size is None:
            return tuple(shape)
        if self.data_format == "channels_first":
            return (*shape[:-2], *size)
        return (*shape[:-3], *size, shape[-1])

    def _check_rank(self, shape: Shape) -> None:
        if len(shape) not in (3, 4):
            raise ValueError(
                f"{type(self).__name__} takes one image (rank 3) or a batch (rank 4), with a "
                f"channel axis, but got shape {tuple(shape)}."
            )
