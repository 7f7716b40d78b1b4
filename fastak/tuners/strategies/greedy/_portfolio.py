"""The portfolio: each family's first candidate, and the ways from one candidate to another.

Blocks say what each preset means for them, so the portfolio of any graph is that of its blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from keras_tuner.engine import hyperparameters as kinds

from fastak.blocks import FAMILY, FEW_ROWS, SIZES, SMALLEST
from fastak.training import CandidateInfo
from fastak.tuners._state import SearchState

# Judgements.
_MIN_BATCH_FOR_STATISTICS = 8
_FROZEN_SHARE = 0.6  # the most of a budget for the first frozen features
_FAST_RATE = 2e12  # from these flops a second on, a short trial of any size is over in moments
_ROWS_TO_START_LARGE = 10_000  # on fewer, a small network may be best, and stacks fill the device
_START_SHARE = 0.1  # the most of a budget for training the first short trial there
_STRIDE = 0.2  # from one neighbour to the next, as a share of the range of an Int or a Float


def apply_preset(candidate: CandidateInfo, preset: str) -> dict[str, Any]:
    return {**candidate.values, **candidate.presets.get(preset, {})}


def initial_candidates(state: SearchState) -> dict[str, CandidateInfo]:
    """Each family's default, as far as the budget, `batch_size` and `max_model_size` allow."""

    def is_heavy(candidate: CandidateInfo) -> bool:
        return state.costs.frozen(candidate, afresh=True) > _FROZEN_SHARE * _whole_budget(state)

    found: dict[str, CandidateInfo] = {}
    waiting: list[Mapping[str, Any]] = [{}]
    seen: list[Mapping[str, Any]] = []
    for values in waiting:
        default = state.describe(values)
        new = [switch for switch in _switches(default) if switch not in seen]
        seen += new
        waiting += [{**values, **switch} for switch in new]
        if state.problem.batch_size < _MIN_BATCH_FOR_STATISTICS:
            default = state.describe(apply_preset(default, FEW_ROWS))
        if state.can_have(default) and default.family not in found:
            sized = _shrunk(_enlarged(default, state), state)
            found[default.family] = lightened(sized, state, is_heavy)
    return {name: d for name, d in found.items() if not is_heavy(d)} or found


def neighbours(candidate: CandidateInfo) -> Iterator[tuple[str, dict[str, Any]]]:
    """The points of its family that differ by one adjacent value, each after that name."""
    values = candidate.values
    fixed = {name for switch in _switches(candidate) for name in switch}
    for hp in candidate.hp.space:
        if hp.name in values.keys() - fixed and candidate.hp.is_active(hp):
            for value in _adjacent(hp, values[hp.name]):
                yield hp.name, {**values, hp.name: value}


def _switches(candidate: CandidateInfo) -> list[Mapping[str, Any]]:
    return [values for preset, values in candidate.presets.items() if preset.startswith(FAMILY)]


def _whole_budget(state: SearchState) -> float:
    budget = state.budget
    return budget.seconds - budget.reserved if budget.has_time_limit else budget.max_trial_seconds


def _enlarged(candidate: CandidateInfo, state: SearchState) -> CandidateInfo:
    """On a fast device, the largest size that is still quick. Each smaller one costs a compilation.

    It goes by the device's rate alone, so that a family keeps its start as trials are timed.
    """
    is_new = candidate.recipe and not candidate.requirements
    if not is_new or state.problem.rows < _ROWS_TO_START_LARGE or state.costs.rate < _FAST_RATE:
        return candidate
    rows = state.problem.rows * len(state.problem.dataset.folds) * state.short_epochs
    most = _START_SHARE * _whole_budget(state) * state.costs.rate / rows
    sized = (state.describe(apply_preset(candidate, size)) for size in reversed(SIZES))
    return next((c for c in sized if not c.error and c.flops <= most and state.fits(c)), candidate)


def frozen_flops(candidate: CandidateInfo) -> float:
    return sum(part.flops for part in candidate.frozen)


def lightened(
    candidate: CandidateInfo, state: SearchState, is_heavy: Callable[[CandidateInfo], bool]
) -> CandidateInfo:
    """Lower a candidate's resolution step by step, until there is time for its frozen features."""
    while is_heavy(candidate):
        near = (values for name, values in neighbours(candidate) if name.endswith("/resolution"))
        flops = frozen_flops(candidate)
        lighter = [d for d in map(state.describe, near) if 0 < frozen_flops(d) < flops]
        if not lighter:
            break
        candidate = max(lighter, key=frozen_flops)
    return candidate


def _shrunk(candidate: CandidateInfo, state: SearchState) -> CandidateInfo:
    """The nearest candidate within `max_model_size`, or else the smallest that was found."""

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
        places = (hp.value_to_prob(value) + sign * _STRIDE * n for n in (1, 2, 3))
        others = (hp.prob_to_value(min(max(place, 0.0), 1 - 1e-9)) for place in places)
        found += [other for other in others if other != value][:1]
    return found
