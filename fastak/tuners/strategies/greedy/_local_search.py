"""Short trials near the best so far. Those that share a program train together, as a cohort."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fastak._records import Trial
from fastak.blocks import REGULARISERS, SIZES
from fastak.training import RUNGS, CandidateInfo, key_of
from fastak.tuners._history import uninterrupted
from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.strategies.greedy._portfolio import neighbours
from fastak.tuners.strategies.greedy._standing import FULL, START, Standing

# These were set by hand while searching the benchmarks' data. Their sensitivity is not known.
_LOCAL_TO_FULL = 0.5  # the most time on local search for each second of full trials
_TUNING_SHARE, _TUNING_TRIALS = 0.4, 32  # the most for cohorts, before sizes are tried
_MAX_BUILDS = 10  # to find one neighbour that is small and cheap enough
_MIN_COHORT = 8  # which leaves two trials after the rungs


class LocalSearch:
    """Proposes the short trials that are no presets."""

    def __init__(self, family: Standing) -> None:
        self._family = family

    def before_sizes(self, incumbent: Trial) -> Proposal | None:
        """Look for good rates while trials are cheap, for the larger sizes to inherit."""
        family = self._family
        base, local = family.describe(incumbent), self._local_trials
        size, spent = _cohort_size(family.state, base), sum(trial.seconds for trial in local)
        too_late = len(local) >= _TUNING_TRIALS or any(t.origin in SIZES for t in family.trials)
        too_few = family.spare_trials < size + len(SIZES)
        if size == 1 or too_late or too_few or any(map(family.is_users, base.values)):
            return None
        cost = spent + family.costs.cohort(base, family.short, size)
        if family.has_time_limit and cost > _TUNING_SHARE * (family.seconds + spent):
            return None
        return self._cohort(base, incumbent, None)

    def propose(self, incumbent: Trial, full: Proposal | None = None) -> Proposal | None:
        """Propose short trials near the best so far: a cohort, or a neighbour of another shape."""
        family = self._family
        base = family.describe(incumbent)
        if not self._has_time_for(1, base, full):
            return None
        settled = self._settled(base)
        uses = Counter(trial.origin for trial in uninterrupted(family.trials))

        def order(neighbour: tuple[str, Any]) -> tuple[Any, ...]:
            name = neighbour[0]
            first = 0 if family.is_users(name) else 1 if name in base.traced else 2
            return name in settled, uses[name], first, family.rng.random()

        starts = [incumbent, *family.history.ranked(family.short_trials)]
        near = (
            (start, *neighbour)
            for start in map(family.describe, starts)
            for neighbour in sorted(neighbours(start), key=order)
            if key_of(neighbour[1]) not in family.tried
        )
        builds, rationed = 0, set()
        for start, name, values in near:
            varies = name in start.traced and name not in settled
            if varies and (found := self._cohort(start, incumbent, full)):
                return found
            if name in rationed or (family.has_time_limit and builds >= _MAX_BUILDS):
                continue
            builds += 1
            for candidate in family.untried([values]):
                if not (family.is_users(name) or family.may_compile(candidate, family.short)):
                    rationed.add(name)
                elif candidate.flops <= base.flops or family.is_worthwhile(candidate):
                    return family.short_trial(candidate, name, incumbent, tolerances=1)
        return self._cohort(base, incumbent, full)

    def _cohort(self, start: CandidateInfo, rival: Trial, full: Proposal | None) -> Proposal | None:
        """Propose as many of the nearest untried variations of `start` as there is time for."""
        family = self._family
        if not family.may_compile(start, family.short):
            return None
        spare = max(family.spare_trials / family.state.workers, 1)
        size = int(min(_cohort_size(family.state, start), spare))
        while size and not self._has_time_for(size, start, full):
            size //= 2
        near = _variations(family.state, start, self._settled(start), family.rng)
        untried = ((name, c.values) for name, c in near if key_of(c.values) not in family.tried)
        if not (members := list(itertools.islice(untried, size))):
            return None
        (origin, values), *companions = members
        first = family.short_trial(start, origin, rival, tolerances=1, trials=len(members))
        return dataclasses.replace(first, values=values, companions=companions)

    def _has_time_for(self, trials: int, base: CandidateInfo, full: Proposal | None) -> bool:
        """Whether local search may have so many like `base`, before the `full` one."""
        family = self._family
        if not family.has_time_limit:
            return True
        cost = family.costs.cohort(base, family.short, trials)
        if full is None:  # a better short trial is of use only if it can be trained on
            lengths = 2 if family.can_promote else 0.2
            return family.seconds >= cost + lengths * family.short * family.costs.epoch(base)
        planned = family.costs.seconds(family.state.describe(full.values), full.epochs or 0)
        on_local = cost + sum(trial.seconds for trial in self._local_trials)
        on_full = planned + sum(t.seconds for t in family.trials if t.origin == FULL)
        return family.seconds >= cost + planned and on_local <= _LOCAL_TO_FULL * on_full

    @property
    def _local_trials(self) -> list[Trial]:
        return [
            t for t in self._family.trials if t.origin not in (START, FULL, *REGULARISERS, *SIZES)
        ]

    def _settled(self, base: CandidateInfo) -> set[str]:
        """The accepted augmentation. Short trials cannot show its gain, and would vote it out."""
        return {
            n for p in REGULARISERS if p in self._family.accepted for n in base.presets.get(p, {})
        }


def _cohort_size(state: SearchState, candidate: CandidateInfo) -> int:
    """The most short trials of one program that it pays to train together."""
    if not candidate.is_swappable:
        return 1
    folds = len(state.problem.dataset.folds)
    places = max(state.costs.width(candidate, in_cohorts=True) // folds, 1)
    reaches_rungs = state.short_epochs * RUNGS[0] >= 1  # losers leave only at the end of an epoch
    return max(_MIN_COHORT, places * 2 ** len(RUNGS)) if reaches_rungs else places


def _variations(
    state: SearchState, start: CandidateInfo, settled: set[str], rng: random.Random
) -> Iterator[tuple[str, CandidateInfo]]:
    """The candidates that share a program with `start`, the nearest first.

    Each comes after the name of the last hyperparameter that was changed, which is not `settled`.
    """
    names, seen, ring = set(start.traced) - settled, {key_of(start.values)}, [start]
    while ring:
        near = [step for candidate in ring for step in neighbours(candidate) if step[0] in names]
        rng.shuffle(near)
        ring = []
        for name, values in near:
            if (key := key_of(values)) not in seen:
                seen.add(key)
                if (candidate := state.describe(values)).program == start.program:
                    ring.append(candidate)
                    yield name, candidate
