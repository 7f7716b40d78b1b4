"""Made-up inputs to check an export on, since a saved file holds none of the user's rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastak.data import ImageSpec
from fastak.serving._signature import InputSignature

_WORDS = ("the", "a", "not", "good", "it", "1", "Yes", "no", "de", "的", "é", "!")


def made_up(signatures: Sequence[InputSignature], rows: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [_one(signature, (rows, *_shape(signature)), rng) for signature in signatures]


def _shape(signature: InputSignature) -> list[int]:
    """Fill in the unknown axes. Halving a photo is exact, so every runtime rounds it alike."""
    if isinstance(spec := signature.spec, ImageSpec) and spec.size and spec.deep_white is not None:
        return [2 * spec.size[0], 2 * spec.size[1], 3]
    return [n or 47 + 6 * axis for axis, n in enumerate(signature.shape)]


def _one(signature: InputSignature, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if signature.holds in ("text", "categories"):
        counts = rng.integers(0, 2 if signature.holds == "categories" else 8, shape[:-1])
        strings = [" ".join(rng.choice(_WORDS, count)).encode() for count in counts.ravel()]
        return np.array(strings, f"S{shape[-1]}").view("uint8").reshape(shape)
    if signature.holds == "pixels":
        white = getattr(signature.spec, "white", None) or 1
        return (rng.random(shape) * white).astype(signature.dtype)
    if signature.holds == "array":
        return rng.normal(size=shape).astype(signature.dtype)
    cells = shape if signature.holds == "numbers" else (*shape[:-1], 1)
    if signature.holds == "dates":
        x = rng.integers(0, [20_000, 86_400], shape).astype("float32")
    else:  # numbers of many magnitudes, so that some are like the real ones
        x = (rng.exponential(size=cells) * 10.0 ** rng.integers(-1, 6, cells)).astype("float32")
        x = x if signature.holds == "numbers" else np.concatenate([x, np.zeros_like(x)], axis=-1)
    return np.where(rng.random(cells) < 0.1 * bool(signature.cells), np.float32("nan"), x)
