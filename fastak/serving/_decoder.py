"""From a model's outputs to answers in the user's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.data import LabelSpec, TargetSpec


@dataclass(frozen=True)
class OutputDecoder:
    """Turns probabilities into labels. Each of its sequences has one entry a head.

    Attributes:
        positives: The index of the class that `threshold` is about, if there are two.
    """

    names: Sequence[str]
    specs: Sequence[TargetSpec]
    positives: Sequence[int]
    threshold: float

    def decode(self, outputs: Sequence[np.ndarray]) -> list[Any]:
        return [
            spec.decode(decided) if isinstance(spec, LabelSpec) else spec.restore(decided)
            for spec, decided in zip(self.specs, self._decide(outputs), strict=True)
        ]

    def score(self, targets: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> float:
        """scikit-learn's accuracy or R²; for several heads, the mean of theirs."""
        from sklearn.metrics import r2_score

        scores = [
            (decided == truth).reshape(len(truth), -1).all(axis=1).mean()
            if isinstance(spec, LabelSpec)
            else r2_score(truth.astype("float64"), decided)
            for spec, truth, decided in zip(self.specs, targets, self._decide(outputs), strict=True)
        ]
        return float(np.mean(scores))

    def _decide(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            spec.decide(output, self.threshold, positive) if isinstance(spec, LabelSpec) else output
            for positive, spec, output in zip(self.positives, self.specs, outputs, strict=True)
        ]
