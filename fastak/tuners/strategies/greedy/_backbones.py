"""When to try a larger frozen network, which gains more for its time than training does."""

from __future__ import annotations

from collections.abc import Iterable

from fastak.blocks import VARIANTS
from fastak.training import CandidateInfo
from fastak.tuners._history import gain_over_baseline, uninterrupted
from fastak.tuners._state import FamilyBudget, Proposal, SearchState
from fastak.tuners.strategies.greedy._portfolio import apply_preset, frozen_flops, lightened

# Both are judgements.
_SHARE = 0.8  # the most of the time left that one may take
_MIN_GAIN = 0.7  # over the baseline, that the frozen family has to have, as a share of the best


def larger_backbone(state: SearchState, starts: Iterable[CandidateInfo]) -> Proposal | None:
    """Propose the largest untried one that there is time for, if a smaller one has done well."""
    start = next((start for start in starts if start.frozen and start.gradient_free), None)
    if start is None:
        return None
    family = FamilyBudget(state, start, _SHARE)
    own, best = (
        max(
            (
                gain_over_baseline(t.loss, state.history.baseline_loss)
                for t in trials
                if t.is_complete
            ),
            default=0.0,
        )
        for trials in (family.trials, state.history.trials)
    )
    if own <= _MIN_GAIN * best:
        return None

    def is_heavy(candidate: CandidateInfo) -> bool:
        return state.costs.seconds(candidate, 1) > family.max_trial_seconds

    tried = {trial.origin for trial in uninterrupted(family.trials)}
    variants = {p: state.describe(apply_preset(start, p)) for p in VARIANTS if p not in tried}
    for preset in sorted(variants, key=lambda preset: -frozen_flops(variants[preset])):
        candidate = lightened(variants[preset], state, is_heavy)
        is_larger = frozen_flops(candidate) > frozen_flops(start)
        if is_larger and state.fits(candidate) and not is_heavy(candidate):
            return Proposal(candidate.values, 1, preset)
    return None
