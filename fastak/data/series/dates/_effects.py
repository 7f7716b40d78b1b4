"""What the date is expected to do to each row, from earlier years and earlier holidays.

A row's effect depends only on values that are known at every origin from which it is forecast. So
it is an input like any covariate, and validation needs no model of its own for it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.series._panel import Panel
from fastak.data.series.dates._blocks import Block, Rows
from fastak.data.series.dates._deviations import MARGIN_WEEKS, Deviations, noise_steps, split
from fastak.data.series.dates._estimates import (
    Evidence,
    Strengths,
    fitted_strengths,
    weekday_odds,
    yearly_terms,
)
from fastak.data.series.dates._precedents import YEAR

# Untuned. The most years to look back, and the most values that a history keeps for those years.
_MAX_YEARS, _MAX_KEPT = 8, 4_000_000
# The prior strengths for the terms of `Evidence`. Chosen on the learning half of the data sets.
_PRIORS = {
    "common like_holidays": (1, 0.8, 0, 0.8, 0.5, 0.5),
    "own like_holidays": (1, 0.8, 0, 0.5, 0.2, 0.2),
    "common same_holiday": (1, 1, 0.5, 0.9, 0.7, 0.8),
    "own same_holiday": (1, 0.9, 0.5, 0.6, 0.3, 0.4),
    "common year": (1, 1, 0.9, 0.7, 0.5, 0.5, 0),
    "own year": (1, 0.6, 0.6, 0.3, 0.1, 0.1, 0),
    "common growth": (1, 0.8, 0, 1, 0.2, 0.8),
    "own growth": (1, 0.3, 0, 0.9, 0, 0.4),
}
# Untuned. Past `_MAX_KEPT` values, a stage must be worth its time: per-series stages by the share
# of the error that they remove, and common stages by the size of their largest effect.
_MIN_GAIN, _MIN_EFFECT = 0.02, 0.05
_MAX_DELAY = 343  # days, which is less than from nearly any feast to the next year's
_GROWTH_WEEKS = 6  # of the level's growth, that count as one observation


@dataclass(frozen=True)
class DateEffects:
    """How the effects of dates are estimated. Steps are numbered alike for all series.

    Attributes:
        days: The length of a step.
        last: The furthest step ahead that is forecast.
        years: How many years are looked back.
        relative: The effects are shares of the level, and not multiples of the series' scale.
        strengths: The strengths of each stage. A stage that is not listed is left out.
    """

    days: float
    last: int
    years: int
    relative: bool
    strengths: Mapping[str, Any]

    @property
    def week(self) -> int:
        return max(round(7 / self.days), 1)

    @property
    def year(self) -> int:
        """The steps in 52 weeks."""
        return round(364 / self.days)

    @property
    def has_year(self) -> bool:
        return any("year" in stage for stage in self.strengths)

    @property
    def has_own(self) -> bool:
        """Whether a series' own past counts, besides what all have in common."""
        return any("own" in stage for stage in self.strengths)

    @property
    def margin(self) -> int:
        """How many later steps an effect with hindsight depends on."""
        return MARGIN_WEEKS * self.week

    @property
    def far(self) -> int:
        """How many of the last steps ahead are so far that last year may lie after the origin."""
        return max(self.last + self.margin - int(_MAX_DELAY / self.days), 0)

    @property
    def channels(self) -> int:
        """How many numbers describe an effect: pairs of a sharp deviation and the level's growth.

        The second pair has hindsight, and takes a row's own value where it has no precedent. A
        third pair is for the `far` steps.
        """
        return 6 if self.far else 4

    @property
    def reach(self) -> int:
        """How many earlier steps an effect depends on."""
        years = math.ceil((self.years + 0.2) * YEAR / self.days)
        return years + 2 * (self.margin + noise_steps(self.week))

    @classmethod
    def of(cls, panel: Panel, days: float, last: int, relative: bool) -> DateEffects:
        """Choose the settings for series that are forecast up to `last` steps ahead."""
        affordable = _MAX_KEPT / panel.targets.shape[1] / len(panel.keys) * days / YEAR
        years = max(min(int(affordable), _MAX_YEARS), math.ceil(last * days / YEAR + 0.15))
        return cls(days, last, years, relative, {})

    def fitted(self, rows: Rows, *, has_year: bool, has_covariates: bool) -> DateEffects:
        """Learn the strengths from a sample of the series."""
        strengths, block = {}, rows.sample()
        longest = int(rows.panel.lengths.max())
        # Before a year has come round, a promotion cannot be told from a peak.
        is_unproven = has_covariates and longest < self.year + self.margin

        def fit(stage: str, terms: np.ndarray, part: Deviations, so_far: np.ndarray) -> np.ndarray:
            prior = np.array(_PRIORS[stage], float) * (not is_unproven or stage != "own year")
            repeats = _GROWTH_WEEKS * self.week if "growth" in stage else max(0.25 / self.days, 1)
            strengths[stage] = fitted_strengths(terms, part, so_far, prior, repeats).round(3)
            return strengths[stage]

        kinds = ["like_holidays", "same_holiday"] * bool(rows.holidays)
        kinds += ["year", "growth"] * has_year
        stages = [s for s in _PRIORS if s.split()[1] in kinds and (rows.many or "own" in s)]
        planned = replace(self, strengths=dict.fromkeys(stages))
        common = self.common(rows)
        next(planned._estimates(rows, block, common, self.last - self.far, fit))
        fitted = replace(self, strengths={name: x.tolist() for name, x in strengths.items()})
        is_large = rows.many and rows.targets.size > _MAX_KEPT
        return fitted._pruned(rows, block, common) if is_large else fitted

    def _pruned(self, rows: Rows, block: Block, common: pd.DataFrame) -> DateEffects:
        """Leave out the stages that do next to nothing for a sample of the series."""
        shared = replace(
            self, strengths={k: v for k, v in self.strengths.items() if "own" not in k}
        )
        (full, _), (plain, hindsight) = (
            list(x._estimates(rows, block, common, 0, x._stored)) for x in (self, shared)
        )
        for part, *estimates in zip(self._split(rows, block), full, plain, strict=True):
            errors = [(np.abs(part.values - x) * part.weights).sum() for x in estimates]
            if errors[0] < (1 - _MIN_GAIN) * errors[1]:
                return self
        largest = max(np.abs(hindsight[0]).max(), np.ptp(hindsight[1].cumsum(0), axis=0).max())
        return shared if rows.holidays or largest > _MIN_EFFECT else replace(self, strengths={})

    def _stored(self, stage: str, *_: Any) -> np.ndarray:
        return np.array(self.strengths[stage])

    def common(self, rows: Rows) -> pd.DataFrame:
        """Find the deviations that the series share, by step: two components for each target."""
        block, targets = rows.sample(), rows.scales.shape[1]
        parts = self._split(rows, block) if rows.many else ()
        pooled = [part.pooled(targets) for part in parts] or [np.zeros((len(block.steps), 0))]
        return pd.DataFrame(np.hstack(pooled), block.steps, dtype="float32").dropna(how="all")

    def estimate(self, rows: Rows, common: pd.DataFrame, *, is_open: bool = False) -> np.ndarray:
        """Return the rows' effects, as (rows, targets, `channels`).

        `is_open` says that nothing after the origins is known, so last year can give nothing away.
        """
        effects = np.zeros((len(rows.steps), rows.scales.shape[1], self.channels), "float32")

        for block in rows.blocks(self.reach, common.index[0] if len(common) else rows.steps.max()):
            pairs = list(self._estimates(rows, block, common, self.last - self.far, self._stored))
            if self.far:
                later = self._estimates(rows, block, common, self.last, self._stored)
                pairs.append(pairs[0] if is_open else next(later))
            effects[block.rows] = block.gathered(np.stack([x for p in pairs for x in p], axis=-1))
        return effects if self.relative else effects * rows.scales[rows.panel.series, :, None]

    def _split(self, rows: Rows, block: Block) -> tuple[Deviations, Deviations]:
        values = rows.targets[block.rows]
        values = values if self.relative else values / rows.scales[rows.panel.series[block.rows]]
        return split(block.dense(values), self.week, relative=self.relative)

    def _estimates(
        self, rows: Rows, block: Block, common: pd.DataFrame, ahead: int, strengths: Strengths
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a block's sharp deviations and growth, first without hindsight and then with it.

        Without hindsight, they depend only on what is known `ahead` steps before each row.
        """
        targets, delay = rows.scales.shape[1], (ahead + self.margin) * self.days
        like = rows.resemblance(block.steps[0], len(block.steps), self.days, self.years, delay)
        shared = common.reindex(index=block.steps, columns=range(2 * targets)).to_numpy("float32")
        parts = {
            "common": [Deviations.of(x, np.ones(1), self.week) for x in np.hsplit(shared, 2)],
            "own": self._split(rows, block) if self.has_own else (),
        }
        evidence, odds = {}, np.zeros((len(block.steps), targets), "float32")
        leaning = {}
        for stage in self.strengths:
            whose, kind = stage.split()
            ways = {"year": ("by_weekday", "by_date"), "growth": ("any_year",)}.get(kind, (kind,))
            part = parts[whose][kind == "growth"]
            evidence[stage] = [Evidence.of(part, getattr(like, way)) for way in ways]
            if kind == "year":  # a noisy series follows what all series show
                weekday, date = evidence[stage]
                odds = np.tile(odds, part.values.shape[1] // targets)
                leaning[stage] = odds = odds + weekday_odds(weekday, date, 2 * self.week + 1)
        for has_hindsight in (False, True):
            widths = {"common": targets, "own": targets * block.count}
            sums = {k: np.zeros((2, len(block.steps), n), "float32") for k, n in widths.items()}
            for stage, found in evidence.items():
                whose, kind = stage.split()
                place = int(kind == "growth")
                part, so_far = parts[whose][place], sums[whose][place]
                if has_hindsight and kind != "like_holidays":
                    where = (like.is_near == (kind == "same_holiday")) | (kind == "growth")
                    itself = Evidence.itself(part, where[:, None])
                    found = [x.otherwise(itself) for x in found]
                if kind == "year":
                    terms = yearly_terms(found[0], found[1], leaning[stage], so_far)
                else:
                    terms = found[0].terms(so_far)
                added = np.tensordot(strengths(stage, terms, part, so_far).astype("f4"), terms, 1)
                so_far += added
                if whose == "common":
                    sums["own"][place] += np.tile(added, block.count)
            yield sums["own"][0], sums["own"][1]
