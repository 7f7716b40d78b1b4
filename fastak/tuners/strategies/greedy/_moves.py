"""The moves that the default tuner knows, in the order in which it considers them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile

from fastak._records import Status, Trial
from fastak.blocks import PORTFOLIO, REGULARISERS, SIZES, VARIANTS
from fastak.training import RUNGS, CandidateInfo
from fastak.tuners.strategies.greedy import _space
from fastak.tuners.strategies.greedy._family import FULL, SAMPLE, START, Family, Move
from fastak.tuners.strategies.greedy._policy import POLICY
from fastak.tuners.strategies.greedy._space import frozen_flops, with_presets

_HALVED = 2 ** len(RUNGS)  # the trials of a cohort for each one that finishes


def openings(families: Sequence[Family]) -> Iterator[tuple[Family, Move]]:
    """Yield the moves that are known to be good on any data: backbones, and the portfolio.

    A family that is far behind the best trial gets no more openings.
    """
    solved = [family for family in families if family.is_solved]
    if frozen := next((family for family in solved if family.start.frozen), None):
        if not all(family.trials for family in solved[: solved.index(frozen)]):
            return
        yield from ((frozen, move) for move in _backbones(frozen))
    if solved and solved[0].is_timed:  # the portfolio was ordered for timed searches and blends
        for family, move in _portfolio(families):
            is_first = family is solved[0] and not family.trials
            if not (family.leaders and family.lag > POLICY.stopping):
                yield family, _sampled(family, move) if is_first else move


def moves(family: Family) -> Iterator[Move]:
    """Yield a family's moves by priority. The tuner makes the first that the family can afford."""
    state, base = family.state, family.base
    if all(trial.status == Status.FAILED for trial in family.trials):
        points = ((START, values) for values in _space.first_candidates(state, family.start))
        for move in islice(family.moves_to(points), 1):
            yield from chain([move], _only_trial(family, move.candidate))
        return
    if family.is_solved:
        yield from (move for _, move in _portfolio([family]))
    else:
        if not family.leaders and START not in family.origins:  # a reference for the questions
            yield Move(START, base, family.short_epochs)
        steps = [_presets(family, [n for n in REGULARISERS if n not in VARIANTS]), _larger(family)]
        yield from chain(*(steps if family.questions_left > 1 else reversed(steps)))
        if state.problem.graph.users_blocks:
            yield from (m for m in _neighbours(family, base) if _space.is_users(state, m.origin))
        yield from _longer(family, [*family.leaders[-1:], *family.ranked[:1]])
    yield from chain(_presets(family, VARIANTS), _neighbours(family, base))
    yield from _longer(family, family.ranked)
    programs = {base.program}
    for start in (state.describe(trial.values or {}) for trial in family.ranked):
        yield from () if start.program in programs else _neighbours(family, start)
        programs.add(start.program)


def filled(family: Family, move: Move, trials: float) -> Move:
    """Add a move's nearest untried variations as companions, up to `trials` trials in all."""
    is_full, near = move.origin == FULL, _variations(family, move.candidate)
    new = ((FULL if is_full else n, c.values) for n, c in near if family.is_new(c, full=is_full))
    most = min(trials, family.questions_left / family.state.executor.lanes[family.lane])
    return replace(move, companions=list(islice(new, max(int(most) - 1, 0))))


def _presets(family: Family, names: Sequence[str]) -> Iterator[Move]:
    unused = (name for name in names if name not in family.origins)
    return family.moves_to((n, with_presets(family.state, family.base, n).values) for n in unused)


def _portfolio(families: Sequence[Family]) -> Iterator[tuple[Family, Move]]:
    """Yield these families' portfolio candidates. A wide stack trains them at full length."""
    state, named = families[0].state, {family.start.family: family for family in families}
    prefix = PORTFOLIO + ("gpu" if state.problem.kernels.gpu else "cpu")
    for name, values in _space.presets_named(state.describe({}), prefix).items():
        if family := named.get(state.describe(values).family):
            for move in family.moves_to([(name, values)]):
                if family.is_promoted and family.free_places(move.candidate) >= _HALVED:
                    move = replace(move, origin=FULL, longest=state.full_epochs)
                yield family, move


def _sampled(family: Family, move: Move) -> Move:
    """Time a large table's first model on a sample, then give it as many rows as time allows."""
    rows = family.state.problem.rows
    if POLICY.sample_rows > POLICY.exploring * rows:
        return move
    if not any(trial.origin == SAMPLE for trial in family.state.history.started):
        return replace(move, origin=SAMPLE, rows=POLICY.sample_rows)
    affordable = int(rows * min(family.seconds / family.price(move), 1))
    return replace(move, rows=max(affordable, POLICY.sample_rows))


def _backbones(family: Family) -> Iterator[Move]:
    """Yield the default frozen backbone and, if it has done well, larger ones, largest first."""
    state, start = family.state, family.start
    yield from family.moves_to([(START, start.values)] * (not family.trials))
    best, baseline = state.history.ranked()[0].loss, state.history.baseline_loss
    most = best + POLICY.stopping * POLICY.tolerance_of_gain * (baseline - best)
    if any(trial.loss < most for trial in family.leaders):
        unused = {n: with_presets(state, start, n) for n in VARIANTS if n not in family.origins}
        for name, large in sorted(unused.items(), key=lambda pair: -frozen_flops(pair[1])):
            if frozen_flops(large) > frozen_flops(start):
                yield from family.moves_to((name, c.values) for c in _space.lighter(state, large))


def _only_trial(family: Family, first: CandidateInfo) -> Iterator[Move]:
    """Yield full trials from scratch, for a budget that has no room for short trials."""
    longest = family.state.full_epochs
    if family.is_promoted and family.questions_left >= 1:
        yield from (move for move in _larger(family) if move.origin == FULL)
    elif family.is_promoted and not family.state.epochs:  # one trial is asked for, so keep it quick
        longest = max(POLICY.single_epochs, family.short_epochs / POLICY.continuation)
        for _, large in chain([(START, first)], _sizes(family)):
            is_quick = family.price(Move(FULL, large, longest)) <= POLICY.exploring * family.seconds
            if not is_quick or _epochs_to_pay(family, large) > longest:
                break
            first = large
    yield from [Move(FULL, first, family.short_epochs, longest)] * family.is_promoted


def _larger(family: Family) -> Iterator[Move]:
    """Yield a short trial of the next size if it is cheap, and the largest size that can finish."""
    is_final = not (family.is_timed and family.is_promoted)  # so one size gets one short trial
    if _is_waiting(family) or (is_final and set(SIZES) & set(family.origins)):
        return
    sizes, full = list(_sizes(family)), family.state.full_epochs
    for name, large in sizes[-1:] if is_final else sizes[:1]:
        if is_final or family.price(Move(FULL, large, full)) <= POLICY.exploring * family.seconds:
            yield Move(name, large, family.short_epochs)
    if sizes and not is_final and family.questions_left >= 1:
        yield Move(FULL, sizes[-1][1], family.short_epochs, full)


def _sizes(family: Family) -> Iterator[tuple[str, CandidateInfo]]:
    """Yield ever larger new candidates, while there is time to train them for long enough."""
    state, large = family.state, family.base
    least = max([large.flops, *(trial.flops for trial in family.trials if trial.origin == FULL)])
    for name in SIZES:
        if (large := with_presets(state, large, name, *family.accepted)).flops > least:
            enough = state.epochs or min(_epochs_to_pay(family, large), state.full_epochs)
            is_new, least = family.is_new(large) and name not in family.origins, large.flops
            if not (is_new and family.affords(Move(FULL, large, enough))):
                return
            yield name, large


def _epochs_to_pay(family: Family, candidate: CandidateInfo) -> float:
    return POLICY.size_rows * candidate.flops**POLICY.size_power / family.state.problem.rows


def _is_waiting(family: Family) -> bool:
    """Check whether a short trial is running whose result a full trial would need."""
    return any(origin in (START, *REGULARISERS, *SIZES) for origin in family.running)


def _longer(family: Family, trials: Sequence[Trial]) -> Iterator[Move]:
    """Yield full trials that continue `trials`, except those that have overfitted or stalled."""
    state = family.state
    for trial in trials if family.is_promoted and not _is_waiting(family) else ():
        is_leader, half = trial in family.leaders[-1:], POLICY.continuation * trial.epochs
        candidate = family.base if is_leader else state.describe(trial.values or {})
        is_due = family.is_new(candidate, full=True)
        if trial.origin == FULL and trial is family.ranked[0] and not state.epochs:
            is_due = all(other.parent != trial.name for other in family.trials)
        if is_due and trial.is_complete and trial.total_epochs >= half:
            longest = state.epochs or max(state.full_epochs, trial.epochs / POLICY.continuation)
            # A wide stack starts afresh, so that its other places can try variations at length.
            is_wide = trial.origin != FULL and family.free_places(candidate) >= _HALVED
            parent = None if is_wide or trial.name not in state.history.models else trial.name
            yield Move(FULL, candidate, half, longest, parent)


def _neighbours(family: Family, start: CandidateInfo) -> Iterator[Move]:
    """Yield short trials near `start`. If compiling is costly, those of its program come first."""
    if not family.affords(Move(START, start, family.short_epochs)):
        return iter(())
    state, rng = family.state, _random(family)
    near = [pair for pair in _space.neighbours(start) if pair[0] not in _settled(family)]
    near.sort(key=lambda pair: (family.origins.count(pair[0]), rng.random()))
    in_time = takewhile(lambda _: state.budget.left > 0, near)  # since each has to be built
    shapes = (move for move in family.moves_to(in_time) if move.candidate.program != start.program)
    programs = 1 + len({state.describe(trial.values or {}).program for trial in family.trials})
    setup = sum(trial.setup_seconds for trial in family.trials) if family.is_timed else programs
    steps = [_cohorts(family, start), shapes]
    return chain(*(steps if setup > POLICY.exploring * family.spent else reversed(steps)))


def _cohorts(family: Family, start: CandidateInfo) -> Iterator[Move]:
    """Yield the nearest untried variations of `start` as one cohort, then ever smaller cohorts."""
    for move in islice(family.moves_to((n, c.values) for n, c in _variations(family, start)), 1):
        places = family.state.costs.places(start)
        is_halved = start.is_swappable and family.short_epochs * RUNGS[0] >= 1  # at an epoch's end
        yield (move := filled(family, move, max(places, 2) * _HALVED if is_halved else places))
        while move.companions:
            yield (move := replace(move, companions=move.companions[: len(move.companions) // 2]))


def _variations(family: Family, start: CandidateInfo) -> Iterator[tuple[str, CandidateInfo]]:
    return _space.variations(family.state, start, _settled(family), _random(family))


def _settled(family: Family) -> set[str]:
    """Return the accepted augmentation's hyperparameters, which short trials would wrongly drop."""
    return {name for preset in family.accepted for name in family.base.presets.get(preset, {})}


def _random(family: Family) -> random.Random:
    return random.Random(f"{family.state.problem.seed} {len(family.trials)}")
