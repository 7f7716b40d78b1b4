"""Numbers that lie so far from zero, for their spread, that float32 cannot tell them apart."""

from __future__ import annotations

import numpy as np

# Both are judgements: float32 should leave about a thousand steps across the usual values, and so
# many rows tell what is usual.
_MIN_RELATIVE_SPREAD = 1e-4
_SAMPLE_ROWS = 10_000
_RANGES = np.array([[0.05, 0.95], [0.25, 0.75]])  # of quantiles


def is_wide(numbers: np.ndarray) -> bool:
    """Whether a column needs more digits than float32 has."""
    finite = np.sort(_sample(numbers))
    # The middle half counts too, since a few zeros for "unknown" would hide it from the rest.
    ranges = finite[np.rint(_RANGES * (len(finite) - 1)).astype(int)] if len(finite) else ()
    return any(0 < high - low < _MIN_RELATIVE_SPREAD * abs(high) for low, high in ranges)


def offsets_of(columns: np.ndarray) -> tuple[float, ...]:
    """What to subtract from each column for float32 to keep its digits; empty if none needs it."""
    found = [np.float32(np.median(_sample(c))) if is_wide(c) else 0.0 for c in columns.T]
    return tuple(map(float, found)) if any(found) else ()


def _sample(numbers: np.ndarray) -> np.ndarray:
    sample = numbers[:: len(numbers) // _SAMPLE_ROWS + 1].astype("float64")
    return sample[np.abs(sample) < np.finfo("float32").max]
