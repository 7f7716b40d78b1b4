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

from fastak._records import Status
from fastak.blocks import VARIANTS
from fastak.training import CandidateInfo
from fastak.tuners._history import gain_over_baseline, uninterrupted
from fastak.tuners._state import FamilyBudget, Proposal, SearchState
from fastak.tuners.strategies.greedy._backbones import larger_backbone
from fastak.tuners.strategies.greedy._learned import opening, portfolio
from fastak.tuners.strategies.greedy._policy import GreedyPolicy
from fastak.tuners.strategies.greedy._portfolio import apply_preset, initial_candidates, neighbours
from fastak.tuners.strategies.greedy._standing import START

# Judgements, made while searching the benchmarks' tables and texts.
_HALF_WEIGHT_GAP = 0.05  # a family that trails by this share of the best one's gain gets half
_MIN_WEIGHT = 0.01
_LATER_NETWORKS = 0.3  # the weight of an untried network, once another has been tried
_UNTRIED_BACKBONE = 3.0  # that of an untried frozen network, for which earlier families leave time


def propose(state: SearchState, seed: int) -> Proposal | None:
    """Propose the next trial, or None if no family has anything left to try.

    Each family has a weight, which is higher the closer its best loss is to the best overall. The
    family with the lowest ratio of budget spent to weight goes next.
    """
    starts = initial_candidates(state)
    if found := opening(state, starts):
        return found
    passed, backbone = [], larger_backbone(state, starts.values())
    while starts:
        weights = _family_weights(state, starts)
        name = min(weights, key=lambda name: _spent(state, name) / weights[name])
        family = FamilyBudget(state, starts.pop(name), weights[name] / sum(weights.values()))
        if backbone and (family.trials or not family.start.gradient_free):
            return backbone
        if found := _next_trial(family, seed):
            return found
        passed += [family.start] if family.fraction < 1 else []
    # No family can use its own share, so each is offered all that is left.
    offers = (_next_trial(FamilyBudget(state, start, 1), seed) for start in passed)
    return next(filter(None, offers), None)


def _next_trial(family: FamilyBudget, seed: int) -> Proposal | None:
    if family.start.gradient_free:
        found = _next_gradient_free(family, seed)
    else:
        found = GreedyPolicy(family, seed).propose()
    if found and family.state.budget.has_time_limit and family.fraction < 1:
        seconds = min(found.seconds or math.inf, family.max_trial_seconds)
        return dataclasses.replace(found, seconds=seconds)
    return found


def _family_weights(state: SearchState, starts: Mapping[str, CandidateInfo]) -> dict[str, float]:
    """The weights of the families that have been tried, and of the next that have not."""
    history = state.history
    tried = {trial.family for trial in uninterrupted(history.started)}
    losses = {t.family: t.loss for t in reversed(history.ranked(history.trials)) if t.is_complete}
    best = min(losses.values(), default=0.0)
    gain = max(gain_over_baseline(best, history.baseline_loss), 1e-12)
    has_network = any(not trial.gradient_free for trial in history.started)
    weights = {}
    for family, start in starts.items():
        if family in tried:
            gap = (losses.get(family, math.inf) - best) / gain
            weights[family] = max(1 / (1 + (gap / _HALF_WEIGHT_GAP) ** 2), _MIN_WEIGHT)
        elif start.frozen and start.gradient_free:
            weights[family] = _UNTRIED_BACKBONE
        elif not weights.keys() - tried:
            weights[family] = _LATER_NETWORKS if has_network and not start.gradient_free else 1.0
    return weights


def _spent(state: SearchState, family: str) -> float:
    own = [trial for trial in uninterrupted(state.history.started) if trial.family == family]
    return sum(trial.seconds for trial in own) if state.budget.has_time_limit else len(own)


def _next_gradient_free(family: FamilyBudget, seed: int) -> Proposal | None:
    """Propose a candidate that takes no steps. One run tells all, so there is no promotion."""
    state, tried = family.state, [trial.values for trial in uninterrupted(family.trials)]
    for origin, values in _gradient_free_candidates(family, seed):
        candidate = None if values in tried else state.describe(values)
        if candidate and candidate.values not in tried and state.fits(candidate):
            too_slow = state.costs.seconds(candidate, 1) > family.max_trial_seconds
            if not (too_slow and state.history.has_model):
                return Proposal(candidate.values, 1, origin)
            if origin == START:
                return None
    return None


def _gradient_free_candidates(family: FamilyBudget, seed: int) -> Iterator[tuple[str, Any]]:
    """Its start; its part of the portfolio; variants of the best so far; and its neighbours."""
    learned = portfolio(family.state, {family.start.family: family.start})
    yield START, family.start.values
    yield from ((proposal.origin, proposal.values) for proposal in learned)
    ranked = family.state.history.ranked([t for t in family.trials if t.status != Status.RUNNING])
    best = family.state.describe(ranked[0].values or {}) if ranked else family.start
    uses = Counter(trial.origin for trial in family.trials)
    yield from ((preset, apply_preset(best, preset)) for preset in VARIANTS if not uses[preset])
    rng = random.Random(f"{seed} {len(ranked)}")
    yield from sorted(neighbours(best), key=lambda near: (uses[near[0]], rng.random()))
