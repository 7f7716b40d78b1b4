"""The ways from one candidate to another.

Blocks say what each preset means for them (see `choose` in `fastak.blocks`), so the portfolio of a
task, or of any graph, is that of its blocks.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from keras_tuner.engine import hyperparameters as kinds

from fastak.blocks import FAMILY
from fastak.training import Description
from fastak.tuners._state import Situation

# Each is tried on top of those that were accepted. They cost a short run a little, and pay in a
# long one, unless they destroy what the label depends on.
REGULARISERS = ("flip", "shift", "distort")
SIZES = ("small", "medium", "large", "huge")
VARIANTS = ("shallow", "deep", "randomised", "fine")  # in their place, for solved candidates
SMALLEST = "tiny"
FEW_ROWS = "few_rows"  # for batches that are too small to take statistics of

_FEWEST_FOR_STATISTICS = 8
_FROZEN_SHARE = 0.6  # the most of a budget for the first frozen features
_STRIDE = 0.2  # of the range of an Int or a Float


def moved(candidate: Description, move: str) -> dict[str, Any]:
    return {**candidate.values, **candidate.moves.get(move, {})}


def families(situation: Situation) -> dict[str, Description]:
    """Each family's default, as far as the budget, `batch_size` and `max_model_size` allow."""
    found: dict[str, Description] = {}
    for values in ({}, *_switches(situation.describe({}))):
        default = situation.describe(values)
        if situation.trainer.batch_size < _FEWEST_FOR_STATISTICS:
            default = situation.describe(moved(default, FEW_ROWS))
        if situation.can_have(default) and default.family not in found:
            found[default.family] = _lightened(_shrunk(default, situation), situation)
    return {name: d for name, d in found.items() if not _is_heavy(d, situation)} or found


def neighbours(candidate: Description) -> Iterator[tuple[str, dict[str, Any]]]:
    """The points of its family one notch away, each with the hyperparameter's name."""
    values = candidate.values
    fixed = {name for switch in _switches(candidate) for name in switch}
    for hp in candidate.hp.space:
        if hp.name in values.keys() - fixed and candidate.hp.is_active(hp):
            for value in _adjacent(hp, values[hp.name]):
                yield hp.name, {**values, hp.name: value}


def _switches(candidate: Description) -> list[Mapping[str, Any]]:
    return [values for move, values in candidate.moves.items() if move.startswith(FAMILY)]


def _is_heavy(candidate: Description, situation: Situation) -> bool:
    budget = situation.budget
    whole = budget.seconds - budget.reserved if budget.timed else budget.allowance
    return situation.costs.frozen(candidate, afresh=True) > _FROZEN_SHARE * whole


def _lightened(candidate: Description, situation: Situation) -> Description:
    """Down by the smallest notches, until there is time for its frozen features."""

    def work(one: Description) -> float:
        return sum(part.work for part in one.frozen)

    while _is_heavy(candidate, situation):
        near = (values for name, values in neighbours(candidate) if name.endswith("/resolution"))
        lighter = [d for d in map(situation.describe, near) if 0 < work(d) < work(candidate)]
        if not lighter:
            break
        candidate = max(lighter, key=work)
    return candidate


def _shrunk(candidate: Description, situation: Situation) -> Description:
    """The nearest candidate within `max_model_size`, or else the smallest that was found."""

    def smaller(points: list[dict[str, Any]]) -> list[Description]:
        built = map(situation.describe, points)
        return [d for d in built if not d.error and d.parameters < candidate.parameters]

    # No notch makes much of a difference to a pretrained network's size.
    while not situation.fits(candidate) and not any(need.downloads for need in candidate.needs):
        tiny, near = candidate.moves.get(SMALLEST, {}), list(neighbours(candidate))
        likely = [{**candidate.values, name: value} for name, value in tiny.items()]
        likely += [values for name, values in near if name in tiny]
        options = smaller(likely) or smaller([values for _, values in near])
        if not options:
            break
        fitting = [option for option in options if situation.fits(option)]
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
