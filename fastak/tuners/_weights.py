"""The weights of a blend, by greedy selection with replacement (Caruana et al., 2004)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_ROUNDS = 16


def blend_weights(
    loss: Callable[[np.ndarray], Any],
    count: int,
    is_allowed: Callable[[np.ndarray], bool] = lambda weights: True,
) -> np.ndarray:
    """Return weights for `count` models that add up to 1 and have a low `loss`."""
    votes, path = np.zeros(count), []
    # Early rounds move the weights in large steps, so a round that loses may still lead to a gain.
    for done in range(1, _ROUNDS + 1 if count > 1 else 2):
        options = (votes + np.eye(count)) / done
        # A model by itself is always allowed, and so is more weight for a member.
        allowed = (
            w for w, n in zip(options, votes, strict=True) if done == 1 or n or is_allowed(w)
        )
        scored = ((loss(weights), weights) for weights in allowed)
        path.append(min(scored, key=lambda pair: pair[0]))
        votes = np.round(path[-1][1] * done)
    return min(path, key=lambda pair: pair[0])[1]
