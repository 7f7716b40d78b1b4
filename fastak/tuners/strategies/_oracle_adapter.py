"""Drives any KerasTuner oracle by ask and tell, and stops it from writing to disk."""

from __future__ import annotations

import contextlib
import copy
import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import keras_tuner
from keras_tuner.engine import trial as trials
from keras_tuner.src.engine import oracle as internals

from fastak import _checks

# Each oracle's initial state, so that a user's oracle can serve more than one search.
_PRISTINE: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()
# An oracle's files are not written atomically, and a run of failures would make it raise.
_SILENCED = ("save", "_save_trial", "_check_consecutive_failures")


class OracleAdapter:
    """Ask and tell over a KerasTuner oracle, whose objective becomes `objective`."""

    def __init__(
        self,
        oracle: keras_tuner.Oracle,
        objective: keras_tuner.Objective,
        space: keras_tuner.HyperParameters,
    ) -> None:
        self.oracle = oracle
        self._asked: set[str] = set()
        if oracle in _PRISTINE:
            vars(oracle).update(_copy(_PRISTINE[oracle], oracle))
        else:
            _PRISTINE[oracle] = _copy(vars(oracle), oracle)
        oracle.objective = objective
        oracle.update_space(space)

    def ask(self) -> tuple[str, Mapping[str, Any]] | None:
        """Return the oracle's id and values for the next trial, or None if it has none for now.

        An oracle gives one trial at a time to each worker. Trials that were running when a search
        was interrupted still belong to their workers, and are returned first.
        """
        ongoing = self.oracle.ongoing_trials
        left = (worker for worker, trial in ongoing.items() if trial.trial_id not in self._asked)
        idle = (name for n in itertools.count() if (name := f"fastak-{n}") not in ongoing)
        with self._without_disk_writes():
            trial = self.oracle.create_trial(next(itertools.chain(left, idle)))
        if trial.status != trials.TrialStatus.RUNNING:
            return None
        self._asked.add(trial.trial_id)
        return trial.trial_id, trial.hyperparameters.values

    def new_id(self) -> str:
        """Open a trial that the oracle has not chosen, and return its name."""
        asked = self.ask()
        assert asked is not None
        return asked[0]

    def tell(
        self, trial_id: str, found: keras_tuner.HyperParameters, score: float | None, reason: str
    ) -> None:
        """Report a trial's score. `found` has the build's hyperparameters, which may be new."""
        trial = self.oracle.trials[trial_id]
        trial.hyperparameters.merge(found, overwrite=False)
        trial.hyperparameters.values.update(found.values)
        with self._without_disk_writes():
            if score is None:
                trial.status, trial.message = trials.TrialStatus.FAILED, reason
            else:
                self.oracle.update_trial(trial_id, {self.oracle.objective.name: score})
                trial.status = trials.TrialStatus.COMPLETED
            self.oracle.end_trial(trial)

    def skip(self, trial_id: str, found: keras_tuner.HyperParameters, worst: float | None) -> None:
        """End a trial that never trained. A bad score steers the oracle elsewhere."""
        self.tell(trial_id, found, worst, "Too large or too slow.")

    def to_json(self) -> dict[str, Any]:
        rows = [
            [trial_id, trial.status, trial.score, trial.hyperparameters.values]
            for trial_id, trial in self.oracle.trials.items()
        ]
        return {"state": self.oracle.get_state(), "trials": rows}

    def restore(self, stored: Mapping[str, Any]) -> None:
        space = keras_tuner.HyperParameters.from_config(stored["state"]["hyperparameters"])
        for trial_id, status, score, values in stored["trials"]:
            trial = self.oracle.trials[trial_id] = trials.Trial(space.copy(), trial_id, status)
            trial.hyperparameters.values, trial.score = values, score
            if score is not None:
                objective = self.oracle.objective
                trial.metrics.register(objective.name, objective.direction)
                trial.metrics.update(objective.name, score)
        self.oracle.set_state(stored["state"])

    @contextlib.contextmanager
    def _without_disk_writes(self) -> Iterator[None]:
        oracle = self.oracle

        def record_values(trial: Any) -> None:
            # KerasTuner would fill the gaps from the global random generator.
            for hp in trial.hyperparameters.space:
                trial.hyperparameters.values.setdefault(hp.name, hp.default)
            type(oracle)._record_values(oracle, trial)

        patches = dict.fromkeys(_SILENCED, lambda *args: None) | {"_record_values": record_values}
        vars(oracle).update(patches)
        oracle.verbose = 0
        try:
            with _checks.ignoring(r"(currentThread|getName)\(\) is deprecated"):
                yield
        finally:
            for name in patches:
                delattr(oracle, name)
            # These tables would keep the oracle alive, and after an exception, locked.
            internals.LOCKS.pop(oracle, None)
            internals.THREADS.pop(oracle, None)


def _copy(attributes: Mapping[str, Any], oracle: Any) -> dict[str, Any]:
    """Copy the attributes that a search changes in an oracle: containers, counters and space."""
    changing = list | dict | set | int | float | str | keras_tuner.HyperParameters
    return {
        name: copy.deepcopy(value, {id(oracle): oracle})
        for name, value in attributes.items()
        if isinstance(value, changing)
    }
