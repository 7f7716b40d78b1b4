"""One `fit`, from data that has been read to the members of the model to deliver."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from fastak import _checks
from fastak._records import Member, Trial
from fastak.tuners import _selection
from fastak.tuners._budget import Budget
from fastak.tuners._callbacks import Listener
from fastak.tuners._history import Ledger
from fastak.tuners._search import Search
from fastak.tuners._state import Situation
from fastak.tuners.executors._base import Executor
from fastak.tuners.storage._folder import Store
from fastak.tuners.strategies._base import Tuner

_BLEND_SECONDS, _SAVE_SECONDS = 0.2, 1.0


@dataclass(frozen=True)
class Options:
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


def search(
    executor: Executor,
    tuner: Tuner,
    budget: Budget,
    store: Store,
    listener: Listener,
    options: Options,
) -> tuple[list[Trial], list[Member], list[Member]]:
    """The leaderboard's rows, best first; the members of the first; and the other kept trials."""
    ledger = Ledger(executor.trainer.scorer.rank)
    situation = Situation(executor, ledger, budget, options.epochs, options.max_model_size)
    if budget.timed:
        finishing = _BLEND_SECONDS + _SAVE_SECONDS * (store.folder is not None)
        budget.reserved = min(finishing, budget.seconds / 10) + executor.closing_seconds
        if options.refit:  # enough even if the winner has had all of the search's time
            budget.reserved += budget.seconds * situation.refit_ratio / (1 + situation.refit_ratio)
    with contextlib.closing(executor):
        loop = Search(situation, store, listener)
        loop.run(tuner)
        rows, members = _selection.choose(situation, ensemble=options.ensemble, refit=options.refit)
        if options.refit and not loop.interrupted:
            try:
                members = _selection.train_again(situation, members, loop.execute)
            except Warning:
                raise
            except (Exception, KeyboardInterrupt) as error:
                _checks.warn(
                    f"The refit did not finish ({error!r}), so the scored model is delivered."
                )
    listener.delivered(rows[0])
    others = [t for t in rows[1:] if t.name in ledger.models and not t.is_baseline]
    return rows, members, [_selection.member_of(situation, trial) for trial in others]


def retrain(
    executor: Executor, members: list[Member], budget: Budget, listener: Listener
) -> list[Member]:
    situation = Situation(executor, Ledger(executor.trainer.scorer.rank), budget)
    with contextlib.closing(executor):
        listener.retraining_started(situation)
        loop = Search(situation, Store(None), listener)
        return _selection.train_again(situation, members, loop.execute)
