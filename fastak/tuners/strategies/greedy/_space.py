"""Each family's first candidate, and the ways from one candidate to another."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from typing import Any

from keras_tuner.engine import hyperparameters as kinds

from fastak._records import HyperparameterValues
from fastak.blocks import FAMILY, FEW_ROWS, SMALLEST
from fastak.training import CandidateInfo, key_of
from fastak.tuners._state import SearchState
from fastak.tuners.strategies.greedy._policy import POLICY


def with_presets(state: SearchState, candidate: CandidateInfo, *names: str) -> CandidateInfo:
    for name in names:
        candidate = state.describe({**candidate.values, **candidate.presets.get(name, {})})
    return candidate


def presets_named(candidate: CandidateInfo, prefix: str) -> dict[str, HyperparameterValues]:
    return {name: values for name, values in candidate.presets.items() if name.startswith(prefix)}


def is_users(state: SearchState, name: str) -> bool:
    """Check whether a hyperparameter belongs to a block that the user wrote."""
    return name.split("/")[0] in state.problem.graph.users_blocks


def starts(state: SearchState) -> list[CandidateInfo]:
    """List each family's default, as far as the budget, `batch_size` and `max_model_size` allow."""
    budget = state.budget
    whole = budget.seconds - budget.reserved if budget.has_time_limit else budget.max_trial_seconds

    def is_light(candidate: CandidateInfo) -> bool:
        return state.costs.frozen(candidate, afresh=True) <= POLICY.opening * whole

    found: dict[str, CandidateInfo] = {}
    waiting: list[Mapping[str, Any]] = [{}]
    seen: list[Mapping[str, Any]] = []
    for values in waiting:
        default = state.describe(values)
        new = [switch for switch in presets_named(default, FAMILY).values() if switch not in seen]
        seen += new
        waiting += [{**values, **switch} for switch in new]
        if state.problem.batch_size < POLICY.normalising_rows:
            default = with_presets(state, default, FEW_ROWS)
        if state.can_have(default) and default.family not in found:
            sizes = lighter(state, _shrunk(default, state))
            found[default.family] = next(filter(is_light, sizes), default)
    return list(filter(is_light, found.values())) or list(found.values())


def first_candidates(state: SearchState, start: CandidateInfo) -> Iterator[HyperparameterValues]:
    """Yield `start`'s values, then the values most likely to avoid whatever made it fail."""
    yield start.values
    near = list(neighbours(start))
    yield from (values for name, values in near if is_users(state, name))
    rates = [min(hp.values) for hp in start.hp.space if hp.name == "learning_rate"]
    for values in (start.values, with_presets(state, start, SMALLEST).values):
        yield from [*({**values, "learning_rate": rate} for rate in rates), values]
    for failed in (t for t in state.history.trials if t.family == start.family):
        yield from (values for _, values in neighbours(state.describe(failed.values or {})))


def neighbours(candidate: CandidateInfo) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (changed name, values) for each point of the family one adjacent value away."""
    values = candidate.values
    fixed = {name for switch in presets_named(candidate, FAMILY).values() for name in switch}
    for hp in candidate.hp.space:
        if hp.name in values.keys() - fixed and candidate.hp.is_active(hp):
            for value in _adjacent(hp, values[hp.name]):
                yield hp.name, {**values, hp.name: value}


def variations(
    state: SearchState, start: CandidateInfo, settled: set[str], rng: random.Random
) -> Iterator[tuple[str, CandidateInfo]]:
    """Yield (last changed name, candidate) for those sharing `start`'s program, nearest first."""
    names, seen, ring = set(start.traced) - settled, {key_of(start.values)}, [start]
    while near := [step for each in ring for step in neighbours(each) if step[0] in names]:
        ring = []
        for name, values in rng.sample(near, len(near)):
            if key_of(values) not in seen and state.describe(values).program == start.program:
                seen.add(key_of(values))
                ring.append(state.describe(values))
                yield name, ring[-1]


def frozen_flops(candidate: CandidateInfo) -> float:
    return sum(part.flops for part in candidate.frozen)


def lighter(state: SearchState, candidate: CandidateInfo) -> Iterator[CandidateInfo]:
    """Yield a candidate, and then the same at each lower resolution of its frozen network."""
    yield candidate
    near = (state.describe(v) for name, v in neighbours(candidate) if name.endswith("/resolution"))
    if lower := [other for other in near if 0 < frozen_flops(other) < frozen_flops(candidate)]:
        yield from lighter(state, max(lower, key=frozen_flops))


def _shrunk(candidate: CandidateInfo, state: SearchState) -> CandidateInfo:
    """Return the nearest candidate within `max_model_size`, or else the smallest one found."""

    def smaller(points: list[dict[str, Any]]) -> list[CandidateInfo]:
        built = map(state.describe, points)
        return [d for d in built if not d.error and d.parameters < candidate.parameters]

    # No neighbour makes much of a difference to a pretrained network's size.
    while not state.fits(candidate) and not any(need.downloads for need in candidate.requirements):
        tiny, near = candidate.presets.get(SMALLEST, {}), list(neighbours(candidate))
        likely = [{**candidate.values, name: value} for name, value in tiny.items()]
        likely += [values for name, values in near if name in tiny]
        options = smaller(likely) or smaller([values for _, values in near])
        if not options:
            break
        fitting = [option for option in options if state.fits(option)]
        candidate = (max if fitting else min)(fitting or options, key=lambda d: d.parameters)
    return candidate


def _adjacent(hp: Any, value: Any) -> list[Any]:
    if isinstance(hp, kinds.Boolean):
        return [not value]
    if isinstance(hp, kinds.Fixed):
        return []
    if isinstance(hp, kinds.Choice):
        options = list(hp.values)
        if not hp.ordered or value not in options:
            return [option for option in options if option != value]
        at = options.index(value)
        return options[max(at - 1, 0) : at] + options[at + 1 : at + 2]
    found = []
    for sign in (-1, 1):
        places = (hp.value_to_prob(value) + sign * POLICY.stride * n for n in (1, 2, 3))
        others = (hp.prob_to_value(min(max(place, 0.0), 1 - 1e-9)) for place in places)
        found += [other for other in others if other != value][:1]
    return found
