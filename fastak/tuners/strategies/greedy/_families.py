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
from fastak.training import Description
from fastak.tuners._state import Proposal, Share, Situation
from fastak.tuners.strategies.greedy import _portfolio
from fastak.tuners.strategies.greedy._policy import START, Policy
from fastak.tuners.strategies.greedy._portfolio import VARIANTS, moved, neighbours

_HALF_CLAIM = 0.05  # a family that trails by this much of what the best has learned gets half
_LATER_NETWORKS = 0.3  # the claim of an untried network, once another has been tried


def propose(situation: Situation, seed: int) -> Proposal | None:
    """The next trial of the family that has had the least for how good it looks."""
    starts = _portfolio.families(situation)
    while starts:
        claims = _claims(situation, starts)
        spent = {family: _spent(situation, family) for family in claims}
        family = min(claims, key=lambda name: spent[name] / claims[name])
        share = Share(situation, starts[family], claims[family] / sum(claims.values()))
        found = _next_solved(share, seed) if share.start.solved else Policy(share, seed).propose()
        if found and situation.budget.timed and share.fraction < 1:
            seconds = min(found.seconds or math.inf, share.allowance)
            return dataclasses.replace(found, seconds=seconds)
        if found:
            return found
        del starts[family]
    return None


def _claims(situation: Situation, starts: Mapping[str, Description]) -> dict[str, float]:
    """For the families that have been tried, and the first that has not."""
    ledger = situation.ledger
    tried = {t.family for t in ledger.begun if t.status != "interrupted"}
    losses = {t.family: t.loss for t in reversed(ledger.ranked(ledger.trials)) if t.whole}
    best = min(losses.values(), default=0.0)
    learned = max(min(ledger.baseline_loss - best, 10 * abs(best)), 1e-12)
    claims = {}
    for family, start in starts.items():
        if family in tried:
            gap = (losses.get(family, math.inf) - best) / learned
            claims[family] = max(1 / (1 + (gap / _HALF_CLAIM) ** 2), 0.01)
        elif not claims.keys() - tried:
            second = not start.solved and any(not trial.solved for trial in ledger.begun)
            claims[family] = _LATER_NETWORKS if second else 1.0
    return claims


def _spent(situation: Situation, family: str) -> float:
    own = [t for t in situation.ledger.begun if t.family == family and t.status != "interrupted"]
    return sum(trial.seconds for trial in own) if situation.budget.timed else len(own)


def _next_solved(share: Share, seed: int) -> Proposal | None:
    """One run tells all about a candidate that takes no steps, so there is nothing to promote."""
    situation = share.situation
    tried = [trial.values for trial in share.trials if trial.status != "interrupted"]
    for step, values in _ways_on(share, seed):
        candidate = None if values in tried else situation.describe(values)
        if candidate and candidate.values not in tried and situation.fits(candidate):
            if (
                situation.ledger.has_model
                and situation.costs.seconds(candidate, 1) > share.allowance
            ):
                if step == START:
                    return None
                continue
            return Proposal(candidate.values, 1, step=step)
    return None


def _ways_on(share: Share, seed: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The family's start; its variants, each from the best so far; and then single notches."""
    yield START, share.start.values
    ranked = share.situation.ledger.ranked([t for t in share.trials if t.status != RUNNING])
    best = share.situation.describe(ranked[0].values or {}) if ranked else share.start
    uses = Counter(trial.step for trial in share.trials)
    yield from ((move, moved(best, move)) for move in VARIANTS if not uses[move])
    rng = random.Random(f"{seed} {len(ranked)}")
    yield from sorted(neighbours(best), key=lambda near: (uses[near[0]], rng.random()))
