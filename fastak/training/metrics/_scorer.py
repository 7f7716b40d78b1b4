"""The one way from predictions to scores, for trials, blends and `evaluate` alike."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner
import numpy as np
from keras import ops

from fastak import _checks
from fastak._records import SCALED_LOSS, ranking_loss
from fastak.blocks import losses
from fastak.data import LabelSpec, Specs, labelled
from fastak.data.series import ForecastSpec
from fastak.training.metrics._forecast import ForecastMetrics
from fastak.training.metrics._heads import ACCURACY, HeadMetrics, Mean, Metric
from fastak.training.metrics._threshold import OF_DECISIONS

AUTO = "auto"  # as a threshold
# Untuned. A column with a third of another's spread has only a ninth of its squared error.
_MAX_UNIT_RATIO = 3
_TRUSTED_SUMS = (1e-25, 1e30)  # outside this range, float32 may have lost terms or overflowed


class Scorer:
    """Computes scores in the user's units, under Keras's names: `loss` first, then the metrics.

    Where `loss` adds up different units, there is `scaled_loss` too, which ranks in its place.

    A head counts by its `loss_weight`, and only on the rows that have its target.

    Args:
        threshold: "auto" scores decisions at their best threshold: see `best_threshold`.
        sample: Some training rows' targets, to derive the units. Without it, nothing is scaled.

    Attributes:
        objective: The name of the score that ranks models, without `val_`.
        direction: "min" or "max".
    """

    def __init__(
        self,
        heads: Sequence[Any],
        specs: Specs,
        objective: Any = "loss",
        threshold: float | str = 0.5,
        sample: Sequence[np.ndarray] = (),
    ) -> None:
        self._specs, self._weights = specs.targets, [float(head.loss_weight) for head in heads]
        self._decisive = _metric_of_decisions(objective)
        threshold = self._decisive if threshold == AUTO else threshold
        sample = [own[labelled(own)] if len(heads) > 1 else own for own in sample]
        self._makers = [
            ForecastMetrics(h, s) if isinstance(s, ForecastSpec) else HeadMetrics(h, s, threshold)
            for h, s in zip(heads, specs.targets, strict=True)
        ]
        self._prefixes = [f"{head.name}_" if len(heads) > 1 else "" for head in heads]
        self._sums = {"loss": [maker.loss for maker in self._makers]}
        if sample and self._mixes_units(specs, sample):
            pairs = zip(self._makers, sample, strict=True)
            self._sums[SCALED_LOSS] = [maker.scaled_loss(targets) for maker, targets in pairs]
        self._metrics: dict[str, tuple[int, Metric]] = {}
        for index, loss in enumerate(self._sums["loss"] if len(heads) > 1 else ()):
            self._add(index, loss)
        for index, maker in enumerate(self._makers):
            for metric in maker.listed:
                self._add(index, metric)
        # An objective that is not among the metrics is scored in the search, and not in `evaluate`.
        self.listed = ["loss", *self._metrics]
        self.objective, self.direction = self._resolve(objective)
        if sample:
            self.check(sample)

    def check(self, targets: Sequence[np.ndarray]) -> None:
        """Refuse targets that a metric cannot score."""
        for index, (maker, own) in enumerate(zip(self._makers, targets, strict=True)):
            metrics = [metric for head, metric in self._metrics.values() if head == index]
            for metric in metrics:
                maker.check(metric, own)

    def __call__(
        self, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> dict[str, float]:
        names = (*self._sums, *self._metrics)
        return {name: self.one(name, targets, predictions) for name in names}

    @property
    def ranking(self) -> list[str]:
        """The scores that `rank` reads."""
        return list(dict.fromkeys([*self._sums, self.objective]))

    def one(
        self, name: str, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> float:
        total = 0.0
        for head, weight, metric in self._parts(name):
            rows = self._known(targets[head])
            if len(own := targets[head][rows]):
                total += weight * float(metric.compute(own, predictions[head][rows]))
        return total

    def row_losses(
        self, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Return every row's loss for each head; NaN where the row has no target."""
        found = [np.full(len(own), np.nan) for own in targets]
        for maker, own, outputs, out in zip(self._makers, targets, predictions, found, strict=True):
            if (rows := labelled(own)).any():
                out[rows] = maker.row_losses(own[rows], outputs[rows])
        return found

    def best_threshold(
        self, targets: Sequence[np.ndarray], predictions: Sequence[np.ndarray]
    ) -> float | None:
        """Return the best threshold for the objective, or for F1 if the objective uses none.

        The result is None unless exactly one head has a threshold.
        """
        heads = [n for n, s in enumerate(self._specs) if getattr(s, "has_threshold", False)]
        if len(heads) != 1:
            return None
        rows = labelled(own := targets[head := heads[0]])
        return self._makers[head].best_threshold(self._decisive, own[rows], predictions[head][rows])

    @property
    def term_count(self) -> int:
        return max(len(self._means), 1)

    def terms(self, targets: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Compute on the device each row's `term_count` terms of the sums for `from_sums`."""
        found = []
        for _, head, _, mean in self._means:
            own = ops.cast(targets[head], "float32")
            found.append(mean.terms(own, ops.cast(outputs[head], "float32")))
            if len(self._makers) > 1:
                found[-1] = ops.where(losses.lacks_target(own), 0.0, found[-1])
        return ops.stack(found or [ops.zeros(outputs[0].shape[:1], "float32")], axis=1)

    def counts(self, targets: Sequence[np.ndarray]) -> np.ndarray:
        """Return the divisor that `from_sums` needs for each head."""
        pairs = zip(self._makers, targets, strict=True)
        return np.array([maker.count(own[self._known(own)]) for maker, own in pairs])

    def from_sums(self, sums: np.ndarray, counts: np.ndarray) -> dict[str, float]:
        """Return the scores, up to rounding; empty if they must be computed from predictions."""
        low, high = _TRUSTED_SUMS
        scores: dict[str, float] = {}
        for (name, head, weight, mean), total in zip(self._means, sums, strict=False):
            if not low < total < high:
                return {}
            scores[name] = (
                scores.get(name, 0.0) + weight * float(total / counts[head]) ** mean.power
            )
        return scores

    @functools.cached_property
    def _means(self) -> list[tuple[str, int, float, Mean]]:
        """Each score's name with each of its parts; empty unless the device can sum them all."""
        parts = [(n, *part) for n in (*self._sums, *self._metrics) for part in self._parts(n)]
        means = [(n, head, weight, metric.mean) for n, head, weight, metric in parts if metric.mean]
        return means if len(means) == len(parts) else []

    def _parts(self, name: str) -> list[tuple[int, float, Metric]]:
        """Return the parts that a score adds up, as (head number, weight, metric)."""
        if name not in self._sums:
            return [(self._metrics[name][0], 1.0, self._metrics[name][1])]
        return [(head, self._weights[head], loss) for head, loss in enumerate(self._sums[name])]

    def _known(self, targets: np.ndarray) -> np.ndarray | slice:
        """Select the rows that have a head's target. With a single head, select all rows."""
        return labelled(targets) if len(self._makers) > 1 else slice(None)

    def rank(self, scores: Mapping[str, float]) -> tuple[float, float]:
        """Return a sort key, lowest for the best. The loss breaks accuracy's frequent ties."""
        return scores[self.objective] * (1 if self.direction == "min" else -1), ranking_loss(scores)

    def direction_of(self, name: str) -> str | None:
        name = name.removeprefix("val_")
        if name in (self.objective, *self._sums):
            return self.direction if name == self.objective else "min"
        return self._metrics[name][1].direction if name in self._metrics else None

    def _mixes_units(self, specs: Specs, sample: Sequence[np.ndarray]) -> bool:
        if len(sample) > 1:
            return not all(isinstance(spec, LabelSpec) for spec in specs.targets)
        units = self._makers[0].units(sample[0])
        return len(units) > 1 and units.max() > _MAX_UNIT_RATIO * units.min()

    def _add(self, index: int, metric: Metric) -> str:
        name = stem = self._prefixes[index] + metric.name
        copies = 0
        while name in self._sums or name in self._metrics:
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
        name = SCALED_LOSS if name == "loss" and SCALED_LOSS in self._sums else name
        direction = direction or ("min" if name in self._sums else self._metrics[name][1].direction)
        if direction is None:
            raise ValueError(
                f"Nothing tells whether {name!r} should be high or low. Pass "
                f"objective=keras_tuner.Objective({objective!r}, 'max'), or 'min'."
            )
        return name, direction

    def _find(self, objective: str) -> str:
        name = objective if objective in self._metrics else objective.removeprefix("val_")
        if name in self._sums or name in self._metrics:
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


def _metric_of_decisions(objective: Any) -> str:
    """Return the built-in metric that an objective names after any prefix, or else F1."""
    name = f"_{getattr(objective, 'name', objective)}"
    known = sorted((*OF_DECISIONS, *ACCURACY), key=len, reverse=True)
    found = next((metric for metric in known if name.endswith(f"_{metric}")), "f1")
    return "accuracy" if found in ACCURACY else found
