"""Numbers that lie so far from zero, for their spread, that float32 cannot tell them apart."""

from __future__ import annotations

import numpy as np

# Untuned. float32 should leave about a thousand steps across the usual values, and a sample of
# `_SAMPLE_ROWS` rows tells which values are usual.
_MIN_RELATIVE_SPREAD = 1e-4
_SAMPLE_ROWS = 10_000
_RANGES = np.array([[0.05, 0.95], [0.25, 0.75]])  # of quantiles


def is_wide(numbers: np.ndarray) -> bool:
    """Check whether a column needs more digits than float32 has."""
    finite = np.sort(_sample(numbers))
    # The middle half is checked too, since a few zeros for "unknown" would widen the outer range.
    ranges = finite[np.rint(_RANGES * (len(finite) - 1)).astype(int)] if len(finite) else ()
    return any(0 < high - low < _MIN_RELATIVE_SPREAD * abs(high) for low, high in ranges)


def offsets_of(columns: np.ndarray) -> tuple[float, ...]:
    """Return what to subtract from each column to keep its digits in float32, or () if nothing."""
    found = [np.float32(np.median(_sample(c))) if is_wide(c) else 0.0 for c in columns.T]
    return tuple(map(float, found)) if any(found) else ()


def _sample(numbers: np.ndarray) -> np.ndarray:
    sample = numbers[:: len(numbers) // _SAMPLE_ROWS + 1].astype("float64")
    return sample[np.abs(sample) < np.finfo("float32").max]
