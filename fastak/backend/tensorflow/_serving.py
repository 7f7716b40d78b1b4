"""What only TensorFlow can do for an export: strings in a graph, and SavedModel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

# Keras would also allow TensorFlow's own operations, which LiteRT's runtime lacks.
LITERT_SETTINGS = {"target_spec": {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}}


def rewrite(strings: Any, rules: Sequence[Sequence[str]]) -> Any:
    """Apply each `(pattern, replacement)` in turn. The patterns are RE2's."""
    for pattern, replacement in rules:
        strings = tf.strings.regex_replace(strings, pattern, replacement)
    return strings


def assert_matches(strings: Any, pattern: str, message: str) -> Any:
    wrong = tf.boolean_mask(strings, ~tf.strings.regex_full_match(strings, pattern))
    with tf.control_dependencies([tf.debugging.Assert(tf.size(wrong) == 0, [message, wrong])]):
        return tf.identity(strings)


def to_bytes(strings: Any, width: int) -> Any:
    """Convert strings to uint8 along a new axis, cut or padded with zeros to `width`."""
    found = tf.io.decode_raw(strings, tf.uint8, fixed_length=width)
    return tf.ensure_shape(found, (*strings.shape, width))


def batches(columns: Any, size: int) -> Any:
    return tf.data.Dataset.from_tensor_slices(columns).batch(size)


def open_saved_model(path: Path) -> Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]:
    loaded = tf.saved_model.load(str(path))

    def run(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        found = loaded.signatures["serving_default"](
            **{n: tf.constant(x) for n, x in inputs.items()}
        )
        return {name: tensor.numpy() for name, tensor in found.items()}

    return run
