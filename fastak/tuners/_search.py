"""The one search loop."""

from __future__ import annotations

import functools
import math

import keras_tuner

from fastak import _checks
from fastak.backend import Fault, classify
from fastak.blocks._block import GraphError
from fastak.blocks._networks import Unavailable
from fastak.training import Description, Job, Result
from fastak.tuners._events import Listener
from fastak.tuners._executor import Executor
from fastak.tuners._oracles import Asker
from fastak.tuners._situation import Proposal, Situation
from fastak.tuners._store import Store
from fastak.tuners._trials import Trained, Trial
from fastak.tuners._tuners import Tuner

_MOST_FAILURES = 10  # in a row, before the search is given up
_MOST_SKIPS = 50  # candidates in a row that are too large or too slow to run
_SHARES = 6  # of a time limit, for tuners that do not say how long a trial is


class Search:
    """Asks the oracle, runs the trial, tells the oracle and commits, until the budget is spent.

    Attributes:
        interrupted: Ctrl-C ended it.
    """

    def __init__(
        self, situation: Situation, executor: Executor, store: Store, listener: Listener
    ) -> None:
        self.situation, self.ledger, self.budget = situation, situation.ledger, situation.budget
        self.executor, self.store, self.listener = executor, store, listener
        self.interrupted = False
        self._errors: list[BaseException] = []
        self._unavailable: Unavailable | None = None
        self._failures = self._skips = 0

    def run(self, tuner: Tuner) -> None:
        """Afterwards the ledger holds a model, or this has raised."""
        asker = self._begin(tuner)
        try:
            while self._goes_on() and (asked := asker.ask()):
                self._trial(asker, *asked)
        except KeyboardInterrupt:
            self.interrupted = True
        self._conclude()

    def execute(self, job: Job, title: str) -> Result:
        self.executor.submit(
            job, functools.partial(self.listener.progressed, title, len(job.folds))
        )
        result = self.executor.next_result()[1]
        self.interrupted |= result.status == "interrupted"
        if result.error is not None:
            insists = self.situation.trainer.kernels.choice == "cudnn"
            # A warning is raised only if the user has asked for that.
            if isinstance(result.error, Warning) or (
                insists and classify(result.error) is Fault.CUDNN
            ):
                raise result.error
        return result

    def _begin(self, tuner: Tuner) -> Asker:
        trainer, default = self.situation.trainer, self.situation.describe({})
        if isinstance(default.error, GraphError | Warning):
            raise default.error
        objective = keras_tuner.Objective(
            f"val_{trainer.scorer.objective}", trainer.scorer.direction
        )
        self.budget.earlier, stored = self.store.restore(self.ledger)
        # KerasTuner takes a seed of 0 for none.
        tuner.oracle = tuner._make_oracle(
            self.situation, objective=objective, seed=trainer.seed + 1
        )
        asker = Asker(tuner.oracle, objective, default.hp)
        if stored is not None:
            asker.restore(stored)
        self.listener.search_started(self.situation)
        for name, values in () if self.ledger.rows else trainer.graph.baselines.items():
            result = self.execute(Job(values, trainer.dataset.folds), name)
            self._record(Trial(name, result.status), result)
            self.listener.trial_ended(self.ledger.rows[-1])
        return asker

    def _goes_on(self) -> bool:
        if self.interrupted or self._failures >= _MOST_FAILURES or self._skips > _MOST_SKIPS:
            return False
        # However short the limit, the search goes on until it has one trained model to deliver.
        return self.situation.trials_left > 0 and (self.budget.left > 0 or self._owes_a_model)

    @property
    def _owes_a_model(self) -> bool:
        return not self.ledger.has_model and self._failures < 2

    def _trial(self, asker: Asker, oracle_id: str, proposal: Proposal) -> None:
        candidate = self.situation.describe(proposal.values)
        promotable = [] if candidate.solved else self.ledger.trials
        parent = next((t for t in promotable if t.oracle_id == proposal.trial_id), None)
        trial = Trial(
            str(len(self.ledger.trials) + 1),
            status="failed",
            values=candidate.values,
            oracle_id=oracle_id,
            step=proposal.step,
            parent=parent.name if parent and parent.name in self.ledger.models else None,
            parameters=self.situation.size(candidate),
            layers=candidate.layers,
            work=candidate.work,
            family=candidate.family,
            solved=candidate.solved,
        )
        if candidate.error is not None:
            result = Result("failed", candidate.error)
        elif self._is_beyond_reach(candidate, proposal) or not self._fetch(candidate):
            result = Result("stopped")
        else:
            result = self.execute(self._job(trial, candidate, proposal), f"trial {trial.name}")

        if result.status == "interrupted" and not result.weights:
            return  # what is on disk does not know of it, so it runs again on resuming
        if result.status == "stopped" and not result.scores:
            # It never trained, so it is no trial. A bad score steers the oracle elsewhere.
            self._skips += 1
            asker.tell(oracle_id, candidate.hp, self._worst_score(), "Too large or too slow.")
            return
        self._skips = 0
        self._failures = (self._failures + 1) * (result.status == "failed")
        trial.total_epochs = parent.total_epochs if parent and trial.parent else 0.0
        self._record(trial, result, sum(part.parameters for part in candidate.frozen))
        score = result.scores.get(self.situation.trainer.scorer.objective)
        asker.tell(oracle_id, candidate.hp, score, trial.reason)
        self.store.commit(self.ledger, self.budget.spent, asker.to_json)
        self.listener.trial_ended(trial)

    def _fetch(self, candidate: Description) -> bool:
        """Whether the pretrained weights that it takes could be had."""
        try:
            for network in candidate.needs:
                network.fetch(self.listener.said)
        except Unavailable as error:
            self._unavailable = error
            return False
        return True

    def _is_beyond_reach(self, candidate: Description, proposal: Proposal) -> bool:
        if not self.situation.fits(candidate):
            return True
        if proposal.step or self._skips >= _MOST_SKIPS:  # the default tuner minds the cost itself
            return False
        if not self.ledger.has_model and self.budget.spent > self.budget.seconds / 4:
            return False
        epochs = min(proposal.epochs or math.inf, self.situation.probe_epochs)
        least = self.situation.costs.seconds(self.situation.describe({}), epochs)
        room = min(max(self._share, 2 * least), max(self.budget.allowance, least))
        return self.situation.costs.seconds(candidate, epochs) > room

    @property
    def _share(self) -> float:
        """Seconds for a trial of a tuner that does not plan its spending."""
        if not self.budget.timed:
            return self.budget.allowance
        return self.budget.seconds / min(_SHARES, self.budget.max_trials or _SHARES)

    def _job(self, trial: Trial, candidate: Description, proposal: Proposal) -> Job:
        situation = self.situation
        weights = self.ledger.models[trial.parent].weights if trial.parent else None
        seconds = proposal.seconds or math.inf
        if candidate.solved:
            epochs, seconds = 1.0, seconds if proposal.step else 2 * self._share
            seconds = seconds if self.budget.timed else math.inf
        elif proposal.epochs:
            done = proposal.initial_epoch if weights else 0
            epochs = min(proposal.epochs - done, situation.epochs or math.inf)
        elif situation.epochs:
            epochs = situation.epochs
        else:
            reach = math.floor(situation.costs.epochs_in(candidate, self._share))
            epochs = min(max(reach, situation.probe_epochs), situation.long_epochs)
            if self.budget.timed:  # in case the estimate is far off
                seconds = 1.25 * max(self._share, situation.costs.seconds(candidate, epochs))
        return Job(
            candidate.values,
            situation.trainer.dataset.folds,
            epochs,
            seconds=min(seconds, self.budget.left),
            # Probes see the rows in the same order, so that they differ by their values alone.
            seed=situation.trainer.seed + (int(trial.name) if weights else 0),
            weights=weights,
            bars=proposal.bars,
            insist=not self.ledger.has_model,
            overtime=max(self.budget.left - seconds, 0) if seconds < math.inf else 0,
            room=situation.room(candidate),
        )

    def _record(self, trial: Trial, result: Result, frozen_parameters: int = 0) -> None:
        for name in ("status", "scores", "history", "checkpoints", "epochs"):
            setattr(trial, name, getattr(result, name))
        for name in ("seconds", "setup_seconds", "row_seconds"):
            setattr(trial, name, getattr(result, name))
        trial.whole = bool(result.weights)
        if trial.whole:
            trial.parameters = sum(array.size for weights in result.weights for array in weights)
            trial.parameters += frozen_parameters
        trial.total_epochs += result.best_epoch
        trial.ended = self.budget.spent
        if result.error is not None:
            trial.reason = f"{type(result.error).__name__}: {result.error}"[:2000]
            if not trial.is_baseline and not self._errors:
                self._errors.append(result.error)
        self.ledger.add(trial, Trained(result.weights, result.predictions) if trial.whole else None)

    def _worst_score(self) -> float | None:
        whole = [trial for trial in self.ledger.ranked() if trial.whole]
        return whole[-1].scores[self.situation.trainer.scorer.objective] if whole else None

    def _conclude(self) -> None:
        trials, budget, epochs = self.ledger.trials, self.budget, self.situation.epochs
        failed = [trial for trial in trials if trial.status == "failed"]
        if self.interrupted:
            if not self.ledger.models:
                raise KeyboardInterrupt
            _checks.warn("The search was interrupted. Its best model so far is ready to use.")
        elif not self.ledger.has_model:
            raise self._why_no_model(failed) from next(iter(self._errors), None)
        elif failed:
            _checks.warn(
                f"{len(failed)} of {len(trials)} trials failed; leaderboard() gives each one's "
                f"reason. The first: {failed[0].reason}"
            )
        if self._unavailable:
            _checks.warn(f"{self._unavailable}. The search went on without it.")
        if self.interrupted or not budget.timed or budget.earlier:
            return
        first = next(trial for trial in trials if trial.whole)
        if first.ended - first.seconds + first.setup_seconds > budget.seconds - budget.reserved:
            _checks.warn(
                f"time_limit={budget.seconds:g} passed before the first model was compiled, so "
                "that one was trained for only a moment. Allow more time for a good model."
            )
        elif (
            epochs
            and (most := max((t.epochs for t in trials if not t.solved), default=epochs)) < epochs
        ):
            _checks.warn(
                f"The time limit of {budget.seconds:g} s left room for {most:.1f} epochs, and not "
                f"for epochs={epochs}. Raise time_limit, or set max_trials alone to lift it."
            )

    def _why_no_model(self, failed: list[Trial]) -> Exception:
        if failed:
            return RuntimeError(f"All {len(failed)} trials failed. The first: {failed[0].reason}")
        if self._unavailable:
            return Unavailable(f"{self._unavailable}. Or pass pretrained=False, or a folder.")
        if self.situation.max_model_size:
            folds = len(self.situation.trainer.dataset.folds)
            hint = f" Each counts {folds} times, once a fold; validation_split makes that 1."
            return ValueError(
                f"No candidate was found within max_model_size={self.situation.max_model_size} "
                f"parameters. Raise it.{hint if folds > 1 else ''}"
            )
        return RuntimeError("The tuner's oracle proposed no trial.")
