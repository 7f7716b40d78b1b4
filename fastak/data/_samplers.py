"""An epoch as batches of indices.

All batches have one size, so that a step is compiled once. The last is padded with real rows,
written as `~row`: they keep batch statistics sane, and carry no weight in the loss.
"""

from __future__ import annotations

import numpy as np

_POOL = 32  # batches whose rows are sorted by length together; untuned


def shuffled_batches(
    rows: np.ndarray,
    batch_size: int,
    rng: np.random.Generator,
    steps: int = 0,
    lengths: np.ndarray | None = None,
) -> np.ndarray:
    """Shuffle the rows into int32 batches of shape (steps, batch_size).

    Every row comes once, or several times if `steps` batches have room. Given the `lengths` of all
    the source's rows, the rows of a batch are about equally long.
    """
    order = rng.permutation(rows.astype("int32"))
    if lengths is not None:
        whole = order[: len(order) - len(order) % batch_size]
        pools = np.arange(len(whole)) // (_POOL * batch_size)
        grouped = whole[np.lexsort((lengths[whole], pools))].reshape(-1, batch_size)
        whole[:] = rng.permutation(grouped).reshape(-1)
    steps = max(steps, -(-len(rows) // batch_size))
    whole_batches = steps * batch_size - batch_size + 1  # never repeat rows just to fill a batch
    return padded_batches(np.tile(order, max(whole_batches // len(rows), 1)), batch_size, steps)


def padded_batches(rows: np.ndarray, batch_size: int, steps: int) -> np.ndarray:
    """Return `rows` in their order, padded to `steps` batches."""
    batches = np.resize(np.asarray(rows, "int32"), (steps, batch_size))
    padding = batches.reshape(-1)[len(rows) :]
    np.invert(padding, out=padding)
    return batches


def in_order(rows: np.ndarray, batch_size: int) -> np.ndarray:
    """Return `rows` as whole batches, padding the last batch with the first rows."""
    steps = -(-len(rows) // batch_size)
    return np.resize(rows.astype("int32"), (steps, batch_size))
