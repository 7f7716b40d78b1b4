"""Looks for a weighted mean of the best trials that beats the best one, from their predictions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastak._records import BLEND, SCALED_LOSS, Status, Trial
from fastak.blocks import LAST_YEAR
from fastak.data.series import ForecastSpec
from fastak.tuners._forecasts import even_shares, miss_peaks
from fastak.tuners._merging import MAX_CROSS_VALIDATED_MEMBERS, delivered_parameters
from fastak.tuners._state import SearchState
from fastak.tuners._weights import blend_weights

# All are untuned. They trade a blend's gain against its noise and its cost.
MIN_ROWS = 40  # half choose the weights, and half check the blend
_MAX_NUMBERS = 100_000  # values in the predictions that choose the weights
# Each member has one model for each fold, and all of them run in every `predict`.
_MAX_MEMBERS = 5
# When trials are ranked by loss, a blend is refused only if it trails the best trial by `_DOUBT`
# standard errors, taken over `_PARTS` parts of the checking rows. Those rows also helped to choose
# the best trial, so requiring a win there cost 0.8% of the test error on 14 learning tables.
_DOUBT, _PARTS = 2.0, 10
# A member must gain more than the noise if its parameters exceed `_COSTLY` and `_COSTLY_SHARE` of
# the other members'. Parameters stand for both a member's size and its time to predict.
_COSTLY, _COSTLY_SHARE = 100_000, 0.25

Shares = Mapping[str, float]  # by the trial's name; they add up to 1


def blend(
    state: SearchState, ranked: Sequence[Trial], refit_seconds: float = math.inf
) -> tuple[Trial, dict[str, float]] | None:
    """Return a blend's leaderboard row and weights, or None if none holds up on held-out rows.

    Retraining all of the blend's members has to fit in `refit_seconds`.
    """
    history, dataset, scorer = state.history, state.problem.dataset, state.problem.scorer
    pool = {t.name: t for t in ranked if t.name in history.models}
    best, targets = next(iter(pool)), dataset.targets(dataset.scored_rows)
    pool = {
        name: trial for name, trial in pool.items() if not trial.is_baseline or name == LAST_YEAR
    }
    is_forecast = isinstance(dataset.specs.targets[0], ForecastSpec)
    if is_forecast and best in pool:
        missing = miss_peaks(state, list(pool), targets[0])
        pool = {name: trial for name, trial in pool.items() if name not in missing}
    is_enough = len(targets[0]) >= MIN_ROWS
    if best not in pool or len(pool) < 2 or not (is_enough or is_forecast):
        return None
    everything = np.arange(len(targets[0]))
    rng = np.random.default_rng(state.problem.seed)
    ordered = any(spec.ordered for spec in dataset.specs.inputs)  # neighbours are then too alike
    ordered |= dataset.is_forward
    order = everything if ordered else rng.permutation(everything)
    if dataset.units is not None and not ordered:
        keys = rng.random(dataset.units.max() + 1)
        order = np.argsort(keys[dataset.units[dataset.scored_rows]], kind="stable")
    choosing, checking = np.array_split(order, 2)
    enough = max(_MAX_NUMBERS // sum(s.width for s in dataset.specs.targets), MIN_ROWS)
    most = _MAX_MEMBERS if len(dataset.folds) == 1 else MAX_CROSS_VALIDATED_MEMBERS

    def mean(shares: Shares, rows: np.ndarray) -> list[np.ndarray]:
        own = [(history.models[name].predictions, share) for name, share in shares.items()]
        heads = range(len(targets))
        return [np.sum([p[head][rows] * share for p, share in own], axis=0) for head in heads]

    def rank(shares: Shares, rows: np.ndarray) -> tuple[float, float]:
        pair = [head[rows] for head in targets], mean(shares, rows)
        found = scorer.rank({name: scorer.one(name, *pair) for name in scorer.ranking})
        return found if np.isfinite(found).all() else (math.inf, math.inf)

    def size(shares: Shares) -> int:
        return sum(pool[name].parameters for name in shares)

    def is_allowed(shares: Shares) -> bool:
        costs = (
            state.refit_seconds(pool[n].values or {}, pool[n].total_epochs)
            for n in shares
            if n != LAST_YEAR
        )
        return (
            len(shares) <= most
            and size(shares) <= (state.max_model_size or math.inf)
            and (refit_seconds == math.inf or sum(costs) <= refit_seconds)
        )

    def named(weights: np.ndarray) -> dict[str, float]:
        return {name: float(weight) for name, weight in zip(pool, weights, strict=True) if weight}

    def chosen_on(rows: np.ndarray) -> Shares:
        rows = rng.permutation(rows)[:enough]
        return named(
            blend_weights(lambda w: rank(named(w), rows), len(pool), lambda w: is_allowed(named(w)))
        )

    def passes(shares: Shares) -> bool:
        """Check whether a blend holds up against the best trial on the checking rows."""
        if ordered or scorer.objective not in ("loss", SCALED_LOSS):
            return rank(shares, checking) < rank(alone, checking)
        lag, noise = behind(shares, alone, checking)
        return lag <= _DOUBT * noise

    def behind(shares: Shares, rival: Shares, rows: np.ndarray) -> tuple[float, float]:
        """Return the mean by which a blend trails a rival, and that mean's standard error."""
        lags = [rank(shares, own)[0] - rank(rival, own)[0] for own in np.array_split(rows, _PARTS)]
        return float(np.mean(lags)), float(np.std(lags, ddof=1)) / math.sqrt(_PARTS)

    def paid_for(shares: Shares) -> Shares:
        """Leave out each costly member that gains less than the noise."""
        for name in sorted(shares.keys() - {best}, key=lambda n: (shares[n], n)):
            rest = _without(state, pool, shares, name)
            if name in shares and best in rest:
                whole, less = (_parameters(state, [pool[n] for n in own]) for own in (shares, rest))
                if whole - less > max(_COSTLY, _COSTLY_SHARE * less):
                    lag, noise = behind(rest, shares, order)
                    shares = rest if lag <= _DOUBT * noise else shares
        return shares

    # The two halves show whether blending is safe. The final weights are chosen on all rows.
    shares = alone = {best: 1.0}
    if is_enough and passes(chosen_on(choosing)):
        shares = dict(min(alone, chosen_on(everything), key=lambda s: rank(s, everything)))
        shares = shares if is_forecast else dict(paid_for(shares))
    if is_forecast:
        even = even_shares(
            pool, lambda s: rank(s, everything)[0], shares, dataset.independent_rows, most
        )
        shares = even if len(even) > 1 and is_allowed(even) else shares
    if len(shares) == 1:
        return None

    weights = dict(sorted(shares.items(), key=lambda pair: -pair[1]))
    return blend_row(state, weights, scorer(targets, mean(shares, everything))), weights


def _without(state: SearchState, pool: Mapping[str, Trial], shares: Shares, name: str) -> Shares:
    """Return a blend without one member and any others that share its frozen backbones."""
    backbones = _backbones(state, pool[name]).keys()
    rest = [n for n in shares if n != name and backbones.isdisjoint(_backbones(state, pool[n]))]
    return {n: shares[n] / sum(map(shares.__getitem__, rest)) for n in rest}


def _parameters(state: SearchState, trials: Sequence[Trial]) -> float:
    """Count the parameters that these trials deliver together. A shared backbone counts once."""
    backbones = [_backbones(state, trial) for trial in trials]
    own = sum(delivered_parameters(state, trial) for trial in trials)
    distinct = {name: size for sizes in backbones for name, size in sizes.items()}
    return own - sum(sum(sizes.values()) for sizes in backbones) + sum(distinct.values())


def _backbones(state: SearchState, trial: Trial) -> dict[str, int]:
    return {part.name: part.parameters for part in state.describe(trial.values or {}).frozen}


def blend_row(state: SearchState, shares: Shares, scores: dict[str, float]) -> Trial:
    """Build the leaderboard's row for a blend."""
    return Trial(
        BLEND,
        Status.COMPLETED,
        is_complete=True,
        scores=scores,
        ended=state.budget.spent,
        parameters=sum(t.parameters for t in state.history.ranked() if t.name in shares),
        reason=" + ".join(f"{share:.2f} of trial {name}" for name, share in shares.items()),
    )
