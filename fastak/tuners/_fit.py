"""One `fit`, from data that has been read to the members of the model to deliver."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastak import _checks
from fastak._records import Member, Trial
from fastak.tuners import _selection
from fastak.tuners._budget import Budget
from fastak.tuners._callbacks import SearchCallback
from fastak.tuners._history import TrialHistory
from fastak.tuners._merging import merged
from fastak.tuners._search import Search
from fastak.tuners._state import SearchState
from fastak.tuners._temperature import fit_temperature, tempered, with_temperatures
from fastak.tuners.executors._base import Executor
from fastak.tuners.storage._folder import SearchStorage
from fastak.tuners.strategies._base import Tuner

_BLEND_SECONDS, _SAVE_SECONDS = 0.2, 1.0  # untuned, for a CPU; kept back from a time limit


@dataclass(frozen=True)
class SearchOptions:
    """The estimator's arguments of the same names."""

    epochs: int | None
    max_model_size: int | None
    ensemble: bool
    refit: bool

    def __post_init__(self) -> None:
        _checks.integer("epochs", self.epochs)
        _checks.integer("max_model_size", self.max_model_size)
        _checks.flag("ensemble", self.ensemble)
        _checks.flag("refit", self.refit)


class Outcome(NamedTuple):
    """What a search has found."""

    rows: list[Trial]  # the leaderboard's, best first
    members: list[Member]  # of the model in the first row
    predictions: list[np.ndarray]  # the blend's validation predictions, one array a head
    calibration: list[Any]  # fitted on `predictions`
    others: list[Member]  # the other trials that were kept


def search(
    executor: Executor,
    tuner: Tuner,
    budget: Budget,
    storage: SearchStorage,
    reporter: SearchCallback,
    options: SearchOptions,
) -> Outcome:
    history = TrialHistory(executor.problem.scorer.rank)
    state = SearchState(executor, history, budget, options.epochs, options.max_model_size)
    if budget.has_time_limit:
        finishing = _BLEND_SECONDS + _SAVE_SECONDS * (storage.folder is not None)
        budget.reserved = min(finishing, budget.seconds / 10) + executor.closing_seconds
        if options.refit:  # enough even if the winner has had all of the search's time
            budget.reserved += budget.seconds * state.refit_ratio / (1 + state.refit_ratio)
    with contextlib.closing(executor):
        loop = Search(state, storage, reporter, merges=not options.refit)
        loop.run(tuner)
        rows, trials, members = _selection.select_final_model(
            state, ensemble=options.ensemble, refit=options.refit
        )
        predictions = _selection.predictions_of(state, members)
        temperatures = [1.0] * len(predictions)
        if options.ensemble:
            rows, predictions, temperatures = with_temperatures(state, rows, predictions)
        calibration = _selection.calibrate(state, predictions, temperatures)
        if options.refit and not loop.interrupted:
            try:
                members = _selection.refit(state, members, loop.execute)
            except Warning:
                raise
            except (Exception, KeyboardInterrupt) as error:
                _checks.warn(
                    f"The refit did not finish ({error!r}), so the scored model is delivered."
                )
        elif not loop.interrupted:
            with contextlib.suppress(KeyboardInterrupt):
                scored, members = members, merged(state, trials, members, loop.execute)
                spared = sum(m.parameters for m in scored) - sum(m.parameters for m in members)
                rows = [replace(rows[0], parameters=rows[0].parameters - spared), *rows[1:]]
    reporter.on_search_end(rows[0])
    others = [t for t in rows[1:] if t.name in history.models and not t.is_baseline]
    runners_up = [_selection.member_of(state, trial) for trial in others]
    return Outcome(rows, members, predictions, calibration, runners_up)


def retrain(
    executor: Executor,
    members: Sequence[Member],
    calibration: Sequence[Any],
    budget: Budget,
    reporter: SearchCallback,
) -> tuple[list[Member], list[np.ndarray], list[Any]]:
    """Retrain the members on all rows, and first on the folds if these have validation rows.

    Returns the new members, their predictions for the scored rows, and the new calibration.
    """
    state = SearchState(executor, TrialHistory(executor.problem.scorer.rank), budget)
    dataset, predictions = state.problem.dataset, []
    with contextlib.closing(executor):
        reporter.on_retrain_begin(state)
        execute = Search(state, SearchStorage(None), reporter).execute
        if len(dataset.scored_rows):
            share = 1 / (1 + state.refit_ratio)
            results = _selection.train_again(state, members, execute, dataset.folds, share)
            heads = zip(*(result.predictions for result in results), strict=True)
            shares = [member.weight for member in members]
            predictions = [np.average(own, axis=0, weights=shares) for own in heads]
            earlier = calibration or [None] * len(predictions)
            temperatures = [
                fit_temperature(classes, own) if "temperature" in (found or ()) else 1.0
                for classes, own, found in zip(
                    dataset.targets(dataset.scored_rows), predictions, earlier, strict=True
                )
            ]
            predictions = list(map(tempered, predictions, temperatures))
            calibration = _selection.calibrate(state, predictions, temperatures)
        return _selection.refit(state, members, execute), predictions, list(calibration)
