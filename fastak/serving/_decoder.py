"""From a model's outputs to answers in the user's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.data import LabelSpec, TargetSpec, labelled


@dataclass(frozen=True)
class OutputDecoder:
    """Turns probabilities into labels. Each of its sequences has one entry a head.

    Attributes:
        positives: The index of the class that `threshold` is about, if there are two.
        levels: The quantile levels, if a single head's values are followed by quantiles.
    """

    names: Sequence[str]
    specs: Sequence[TargetSpec]
    positives: Sequence[int]
    threshold: float
    levels: Sequence[float] = ()

    def decode(self, outputs: Sequence[np.ndarray]) -> list[Any]:
        return [
            spec.decode(decided) if isinstance(spec, LabelSpec) else spec.restore(decided)
            for spec, decided in zip(self.specs, self.decide(outputs), strict=True)
        ]

    def score(
        self, targets: Sequence[np.ndarray], outputs: Sequence[np.ndarray], weights: np.ndarray
    ) -> float:
        """Return scikit-learn's accuracy or R², averaged over the heads."""
        from sklearn.metrics import r2_score

        scores = []
        for spec, truth, decided in zip(self.specs, targets, self.decide(outputs), strict=True):
            rows = labelled(truth)
            truth, decided, own = truth[rows], decided[rows], weights[rows]
            if isinstance(spec, LabelSpec):
                is_right = (decided == truth).reshape(len(truth), -1).all(axis=1)
                scores.append(np.average(is_right, weights=own))
            else:
                scores.append(r2_score(truth.astype("float64"), decided, sample_weight=own))
        return float(np.mean(scores))

    def decide(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Turn outputs into predictions that are encoded like the targets."""
        return [
            spec.decide(output, self.threshold, positive) if isinstance(spec, LabelSpec) else output
            for positive, spec, output in zip(self.positives, self.specs, outputs, strict=True)
        ]
