"""How the default tuner divides its budget among families of model. See docs/search.md.

Like the policies that it calls on, it keeps no state.
"""

from __future__ import annotations

import dataclasses
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from fastak._records import RUNNING
from fastak.training import CandidateInfo
from fastak.tuners._state import FamilyBudget, Proposal, SearchState
from fastak.tuners.strategies.greedy import _portfolio
from fastak.tuners.strategies.greedy._policy import START, GreedyPolicy
from fastak.tuners.strategies.greedy._portfolio import VARIANTS, apply_preset, neighbours

_HALF_CLAIM = 0.05  # a family that trails by this much of what the best has learned gets half
_LATER_NETWORKS = 0.3  # the claim of an untried network, once another has been tried


def propose(state: SearchState, seed: int) -> Proposal | None:
    """The next trial of the family that has had the least for how good it looks."""
    starts = _portfolio.families(state)
    while starts:
        weights = _family_weights(state, starts)
        spent = {family: _spent(state, family) for family in weights}
        family = min(weights, key=lambda name: spent[name] / weights[name])
        share = FamilyBudget(state, starts[family], weights[family] / sum(weights.values()))
        found = (
            _next_gradient_free(share, seed)
            if share.start.gradient_free
            else GreedyPolicy(share, seed).propose()
        )
        if found and state.budget.has_time_limit and share.fraction < 1:
            seconds = min(found.seconds or math.inf, share.max_trial_seconds)
            return dataclasses.replace(found, seconds=seconds)
        if found:
            return found
        del starts[family]
    return None


def _family_weights(state: SearchState, starts: Mapping[str, CandidateInfo]) -> dict[str, float]:
    """For the families that have been tried, and the first that has not."""
    history = state.history
    tried = {t.family for t in history.started if t.status != "interrupted"}
    losses = {t.family: t.loss for t in reversed(history.ranked(history.trials)) if t.is_complete}
    best = min(losses.values(), default=0.0)
    learned = max(min(history.baseline_loss - best, 10 * abs(best)), 1e-12)
    weights = {}
    for family, start in starts.items():
        if family in tried:
            gap = (losses.get(family, math.inf) - best) / learned
            weights[family] = max(1 / (1 + (gap / _HALF_CLAIM) ** 2), 0.01)
        elif not weights.keys() - tried:
            second = not start.gradient_free and any(
                not trial.gradient_free for trial in history.started
            )
            weights[family] = _LATER_NETWORKS if second else 1.0
    return weights


def _spent(state: SearchState, family: str) -> float:
    own = [t for t in state.history.started if t.family == family and t.status != "interrupted"]
    return sum(trial.seconds for trial in own) if state.budget.has_time_limit else len(own)


def _next_gradient_free(share: FamilyBudget, seed: int) -> Proposal | None:
    """One run tells all about a candidate that takes no steps, so there is nothing to promote."""
    state = share.state
    tried = [trial.values for trial in share.trials if trial.status != "interrupted"]
    for step, values in _ways_on(share, seed):
        candidate = None if values in tried else state.describe(values)
        if candidate and candidate.values not in tried and state.fits(candidate):
            if (
                state.history.has_model
                and state.costs.seconds(candidate, 1) > share.max_trial_seconds
            ):
                if step == START:
                    return None
                continue
            return Proposal(candidate.values, 1, origin=step)
    return None


def _ways_on(share: FamilyBudget, seed: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The family's start; its variants, each from the best so far; and then single notches."""
    yield START, share.start.values
    ranked = share.state.history.ranked([t for t in share.trials if t.status != RUNNING])
    best = share.state.describe(ranked[0].values or {}) if ranked else share.start
    uses = Counter(trial.origin for trial in share.trials)
    yield from ((preset, apply_preset(best, preset)) for preset in VARIANTS if not uses[preset])
    rng = random.Random(f"{seed} {len(ranked)}")
    yield from sorted(neighbours(best), key=lambda near: (uses[near[0]], rng.random()))
