"""Looks for a weighted mean of the best trials that beats the best one, from their predictions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from fastak._records import BLEND, Status, Trial
from fastak.data.series import ForecastSpec
from fastak.tuners._state import SearchState

# These are all judgements, which trade a blend's gain against its noise and its cost.
_MIN_ROWS = 40  # half choose, and half check
_ROUNDS = 12
_MAX_NUMBERS = 100_000  # in the predictions that choose
# Each member is a model a fold, and all of them run in every `predict`.
_MAX_MEMBERS, _MAX_CROSS_VALIDATED_MEMBERS = 5, 3
# In standard errors of a score: how far a family may trail and still join an even blend of
# forecasts, and how far that blend may trail the chosen one and still be delivered.
_JOINING, _PREFERENCE = 1.0, 0.3


def blend(
    state: SearchState, refit_seconds: float = math.inf
) -> tuple[Trial, dict[str, float]] | None:
    """Find a blend: its leaderboard row and members' weights, if it gains on rows kept aside.

    Training all of its members again has to fit in `refit_seconds`.
    """
    history, dataset, scorer = state.history, state.problem.dataset, state.problem.scorer
    pool = {t.name: t for t in history.ranked() if t.name in history.models}
    best, targets = next(iter(pool)), dataset.targets(dataset.scored_rows)
    pool = {name: trial for name, trial in pool.items() if not trial.is_baseline}
    is_forecast = isinstance(dataset.specs.targets[0], ForecastSpec)
    is_enough = len(targets[0]) >= _MIN_ROWS
    if best not in pool or len(pool) < 2 or not (is_enough or is_forecast):
        return None
    everything = np.arange(len(targets[0]))
    rng = np.random.default_rng(state.problem.seed)
    ordered = any(spec.ordered for spec in dataset.specs.inputs)  # neighbours are then too alike
    choosing, checking = np.array_split(everything if ordered else rng.permutation(everything), 2)
    choosing = rng.permutation(choosing)[
        : max(_MAX_NUMBERS // sum(s.width for s in dataset.specs.targets), _MIN_ROWS)
    ]
    most = _MAX_MEMBERS if len(dataset.folds) == 1 else _MAX_CROSS_VALIDATED_MEMBERS

    def mean(votes: Mapping[str, int], rows: np.ndarray) -> list[np.ndarray]:
        total = sum(votes.values())
        return [
            np.sum(
                [
                    history.models[name].predictions[head][rows] * (n / total)
                    for name, n in votes.items()
                ],
                axis=0,
            )
            for head in range(len(targets))
        ]

    def rank(votes: Mapping[str, int], rows: np.ndarray) -> tuple[float, float]:
        pair = [head[rows] for head in targets], mean(votes, rows)
        found = scorer.rank({name: scorer.one(name, *pair) for name in scorer.ranking})
        return found if np.isfinite(found).all() else (math.inf, math.inf)

    def size(votes: Mapping[str, int]) -> int:
        return sum(pool[name].parameters for name in votes)

    def is_allowed(votes: Mapping[str, int]) -> bool:
        if votes.keys() == path[-1].keys():
            return True
        costs = (
            state.refit_seconds(pool[name].values or {}, pool[name].total_epochs) for name in votes
        )
        return (
            len(votes) <= most
            and size(votes) <= (state.max_model_size or math.inf)
            and (refit_seconds == math.inf or sum(costs) <= refit_seconds)
        )

    # Adding to a mean of few takes large strides, so a round that loses may still lead to a gain.
    path = [Counter([best])]
    for _ in range(_ROUNDS * is_enough):
        options = [path[-1] + Counter([name]) for name in pool]
        path.append(min(filter(is_allowed, options), key=lambda votes: rank(votes, choosing)))
    votes = min(path, key=lambda votes: rank(votes, choosing))
    if len(votes) > 1 and any(
        rank(votes, rows) >= rank(path[0], rows) for rows in (checking, everything)
    ):
        votes = path[0]
    if is_forecast:
        even = _even(
            pool, lambda votes: rank(votes, everything)[0], votes, dataset.independent_rows
        )
        votes = even if len(even) > 1 and is_allowed(even) else votes
    if len(votes) == 1:
        return None

    weights = {name: count / votes.total() for name, count in votes.most_common()}
    row = Trial(
        BLEND,
        Status.COMPLETED,
        is_complete=True,
        scores=scorer(targets, mean(votes, everything)),
        ended=state.budget.spent,
        parameters=size(votes),
        reason=" + ".join(f"{weight:.2f} of trial {name}" for name, weight in weights.items()),
    )
    return row, weights


def _even(
    pool: dict[str, Trial],
    score: Callable[[Counter[str]], float],
    chosen: Counter[str],
    independent_rows: int,
) -> Counter[str]:
    """One vote for the best trial of each family that may be the best; none if `chosen` is better.

    Weights that are fitted on a few origins lose to equal ones (Smith and Wallis, 2009).
    """
    leaders = {trial.family: name for name, trial in reversed(pool.items())}.values()
    scores = {name: score(Counter([name])) for name in pool if name in leaders}
    best = min(scores.values())
    error = abs(best) / math.sqrt(independent_rows)
    even = Counter(
        [name for name in scores if scores[name] <= best + _JOINING * error][:_MAX_MEMBERS]
    )
    return even if score(even) <= score(chosen) + _PREFERENCE * error else Counter()
