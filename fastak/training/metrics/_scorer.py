"""The one way from predictions to scores, for trials, blends and `evaluate` alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner
import numpy as np

from fastak import _checks
from fastak.data import Specs
from fastak.data.series import ForecastSpec
from fastak.training.metrics._forecast import ForecastMetrics
from fastak.training.metrics._heads import HeadMetrics, Metric


class Scorer:
    """Scores are in the user's units, under Keras's names: `loss` first, and then the metrics.

    Attributes:
        objective: The name of the score that ranks models, without `val_`.
        direction: "min" or "max".
    """

    def __init__(
        self, heads: Sequence[Any], specs: Specs, objective: Any = "loss", threshold: float = 0.5
    ) -> None:
        self._makers = [
            ForecastMetrics(h, s) if isinstance(s, ForecastSpec) else HeadMetrics(h, s, threshold)
            for h, s in zip(heads, specs.targets, strict=True)
        ]
        self._prefixes = [f"{head.name}_" if len(heads) > 1 else "" for head in heads]
        self._losses = [maker.loss for maker in self._makers]
        self._metrics: dict[str, tuple[int, Metric]] = {}
        for index, loss in enumerate(self._losses if len(heads) > 1 else ()):
            self._add(index, loss)
        for index, maker in enumerate(self._makers):
            for metric in maker.listed:
                self._add(index, metric)
        # An objective that is not among the metrics is scored in the search, and not in `evaluate`.
        self.listed = ["loss", *self._metrics]
        self.objective, self.direction = self._resolve(objective)

    def __call__(
        self, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> dict[str, float]:
        return {name: self.one(name, targets, predictions) for name in ("loss", *self._metrics)}

    def one(
        self, name: str, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> float:
        parts = enumerate(self._losses) if name == "loss" else [self._metrics[name]]
        return float(sum(metric.compute(targets[i], predictions[i]) for i, metric in parts))

    def rank(self, scores: Mapping[str, float]) -> tuple[float, float]:
        """Lower is better. The loss breaks the ties that accuracy is full of."""
        return scores[self.objective] * (1 if self.direction == "min" else -1), scores["loss"]

    def direction_of(self, name: str) -> str | None:
        name = name.removeprefix("val_")
        if name in (self.objective, "loss"):
            return self.direction if name == self.objective else "min"
        return self._metrics[name][1].direction if name in self._metrics else None

    def _add(self, index: int, metric: Metric) -> str:
        name = stem = self._prefixes[index] + metric.name
        copies = 0
        while name == "loss" or name in self._metrics:
            copies += 1
            name = f"{stem}_{copies}"
        self._metrics[name] = index, metric
        return name

    def _resolve(self, objective: Any) -> tuple[str, str]:
        direction = None
        if isinstance(objective, keras_tuner.Objective):
            objective, direction = objective.name, objective.direction
            _checks.one_of("The objective's direction", direction, ("min", "max"))
        if not isinstance(objective, str):
            raise TypeError(
                f"objective must be a name or a keras_tuner.Objective, but is {objective!r}. "
                "For a function, list it in metrics and give its name."
            )
        name = self._find(objective)
        direction = direction or ("min" if name == "loss" else self._metrics[name][1].direction)
        if direction is None:
            raise ValueError(
                f"Nothing tells whether {name!r} should be high or low. Pass "
                f"objective=keras_tuner.Objective({objective!r}, 'max'), or 'min'."
            )
        return name, direction

    def _find(self, objective: str) -> str:
        name = objective if objective in self._metrics else objective.removeprefix("val_")
        if name == "loss" or name in self._metrics:
            return name
        matches = [key for key, (_, metric) in self._metrics.items() if metric.name == name]
        if len(matches) == 1:
            return matches[0]
        for index, prefix in enumerate(self._prefixes):
            if name.startswith(prefix):
                try:
                    return self._add(index, self._makers[index].get(name.removeprefix(prefix)))
                except ValueError as error:
                    raise ValueError(
                        f"objective={objective!r} is none of the scores {self.listed}. {error}"
                    ) from None
        hint = _checks.suggestion(name, matches or self.listed)
        raise ValueError(f"objective={objective!r} does not name one of the scores. {hint}")
