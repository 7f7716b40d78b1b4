"""The one search loop."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

from fastak import _checks
from fastak._records import Status, Trial
from fastak.backend import GPU_FAULTS, classify
from fastak.blocks import Dependency, GraphError, Unavailable
from fastak.training import CandidateInfo, TrainRequest, TrainResult
from fastak.tuners._callbacks import SearchCallback
from fastak.tuners._history import TrialArtifacts
from fastak.tuners._merging import seconds_to_merge
from fastak.tuners._planning import foresee, request_for, trials_for
from fastak.tuners._state import MAX_SKIPS, Proposal, SearchState
from fastak.tuners.executors._base import NoWorkers
from fastak.tuners.storage._folder import SearchStorage
from fastak.tuners.strategies._base import Tuner

# Untuned. Consecutive failures before the search gives up; bad luck alone does not reach it.
_MAX_FAILURES = 10


class Search:
    """Asks the tuner for each free lane, and runs and commits trials, until the budget is spent.

    Attributes:
        interrupted: Whether Ctrl-C ended the search.
    """

    def __init__(
        self,
        state: SearchState,
        storage: SearchStorage,
        reporter: SearchCallback,
        *,
        merges: bool = False,
    ) -> None:
        self.state, self.history, self.budget = state, state.history, state.budget
        self.executor, self.storage, self.reporter = state.executor, storage, reporter
        self.interrupted, self._merges = False, merges
        self._endings: dict[int, Callable[[TrainResult], None]] = {}  # by the request's id
        self._errors: list[BaseException] = []
        self._failures = self._skips = 0

    def run(self, tuner: Tuner) -> None:
        """Search until the budget is spent. Raise an error if no model was trained."""
        self._begin(tuner)
        try:
            while True:
                wants_foresight = False
                while self._has_room() and (proposal := tuner.ask(self.state)):
                    self._launch(proposal)
                    wants_foresight |= self.state.describe(proposal.values).recipe is not None
                if wants_foresight and tuner.keeps_no_state and self.executor.compiles_ahead:
                    self.executor.compile_ahead(list(foresee(self.state, tuner.ask)))
                if not self._endings:
                    break
                self._collect()
        except KeyboardInterrupt:
            self.interrupted = True
            with contextlib.suppress(KeyboardInterrupt, NoWorkers):  # a second one does not wait
                self.executor.interrupt()
                while self.executor.pending:
                    self._collect()
        except NoWorkers as error:
            if not self.history.has_model:
                raise
            _checks.warn(f"The search ended early. {error}")
        self.history.running.clear()
        self._conclude()

    def execute(self, request: TrainRequest, title: str) -> TrainResult:
        """Run a request that is not a trial and return its result. No trial may be running."""
        results: list[TrainResult] = []
        self._submit(request, title, results.append)
        self._collect()
        return results[0]

    def _submit(
        self, request: TrainRequest, title: str, ending: Callable[[TrainResult], None]
    ) -> None:
        self._endings[request.id] = ending
        self.state.busy[self._lane(request)] += 1
        progress = functools.partial(self.reporter.on_progress, title, len(request.folds))
        self.executor.submit(request, progress)

    def _lane(self, request: TrainRequest) -> str:
        return self.state.lane(self.state.describe(request.values))

    def _collect(self) -> None:
        # Without a time limit, which trial happens to end first must not steer the search.
        request, result = self.executor.next_result(in_order=not self.budget.has_time_limit)
        self.state.busy[self._lane(request)] -= 1
        if result.status == Status.INTERRUPTED:
            self.interrupted = True
            self.executor.interrupt()
        if result.error is not None:
            insists = self.state.problem.kernels.choice == "cudnn"
            # A warning arrives as an error only if the user has turned warnings into errors.
            if isinstance(result.error, Warning) or (
                insists and classify(result.error) in GPU_FAULTS
            ):
                raise result.error
        self._endings.pop(request.id)(result)

    def _begin(self, tuner: Tuner) -> None:
        problem, default = self.state.problem, self.state.describe({})
        if isinstance(default.error, GraphError | Warning):
            raise default.error
        self._spare_downloads()
        self.budget.resumed_seconds, stored = self.storage.restore(self.history)
        self._adapter = tuner._start(self.state, stored)
        self.reporter.on_search_begin(self.state)
        for name, values in () if self.history.finished else problem.graph.baselines.items():
            if not problem.graph.heads[0]._has_baseline(name, problem.dataset.specs.inputs):
                continue
            result = self.execute(TrainRequest(values, problem.dataset.folds), name)
            self._record(Trial(name, result.status), result)
            self.reporter.on_trial_end(self.history.finished[-1])

    def _has_room(self) -> bool:
        """Check whether another trial can start now."""
        return len(self._endings) < self.state.workers and self._may_go_on()

    def _may_go_on(self) -> bool:
        if self.interrupted or self._failures >= _MAX_FAILURES or self._skips > MAX_SKIPS:
            return False
        # However short the limit, the search goes on until it has one trained model to deliver.
        owes_a_model = not self.history.has_model and not self._endings and self._failures < 2
        return self.state.trials_left > 0 and (self.budget.left > 0 or owes_a_model)

    def _launch(self, proposal: Proposal) -> None:
        state = self.state
        candidate, trials = state.describe(proposal.values), trials_for(state, proposal)
        if candidate.error is not None:
            self._end(trials, TrainResult(Status.FAILED, candidate.error))
        elif not state.fits(candidate) or not self._fetch(candidate):
            self._end(trials, TrainResult(Status.STOPPED))
        else:
            request = request_for(state, proposal)
            self.history.running += trials
            first, last = trials[0].name, trials[-1].name
            title = f"trial {first}" if first == last else f"trials {first}-{last}"
            self._submit(request, title, functools.partial(self._end, trials))

    def _end(self, trials: Sequence[Trial], result: TrainResult) -> None:
        # A request that never ran has a single result, which applies to the whole cohort.
        results = result.all if result.companions else [result] * len(trials)
        ended = [
            trial for trial, own in zip(trials, results, strict=True) if self._tell(trial, own)
        ]
        if ended:
            self.budget.merging = seconds_to_merge(self.state) * self._merges
            self.storage.commit(self.history, self.budget.spent, self._adapter.to_json)
        for trial in ended:
            self.reporter.on_trial_end(trial)

    def _tell(self, trial: Trial, result: TrainResult) -> bool:
        """Record a result in the history and the oracle. Return False if it counts as no trial."""
        self.history.running = [other for other in self.history.running if other is not trial]
        candidate = self.state.describe(trial.values or {})
        if result.status == Status.INTERRUPTED and not result.weights:
            return False  # the oracle is not told of it, so it runs again on resuming
        if result.status == Status.STOPPED and not result.scores:  # it never trained
            self._skips += 1
            if trial.oracle_id:
                self._adapter.skip(trial.oracle_id, candidate.hp, self.state.worst_score)
            return False
        self._skips = 0
        self._failures = (self._failures + 1) * (result.status == Status.FAILED)
        self._record(trial, result, sum(part.parameters for part in candidate.frozen))
        score = result.scores.get(self.state.problem.scorer.objective)
        trial.oracle_id = trial.oracle_id or self._adapter.new_id()
        self._adapter.tell(trial.oracle_id, candidate.hp, score, trial.reason)
        return True

    def _fetch(self, candidate: CandidateInfo) -> bool:
        """Download the candidate's dependencies. Return False on failure."""
        try:
            for need in candidate.requirements:
                need.fetch(self.reporter.on_message)
        except Unavailable:
            return False
        finally:
            self._spare_downloads()
        return True

    def _spare_downloads(self) -> None:
        for need in self.state.problem.graph.dependencies.values():
            self.budget.exclude(need.download_seconds)
            need.download_seconds = 0.0

    @property
    def _unavailable(self) -> list[Dependency]:
        return [d for d in self.state.problem.graph.dependencies.values() if d.error]

    def _record(self, trial: Trial, result: TrainResult, frozen_parameters: int = 0) -> None:
        trial.status, trial.scores, trial.history = result.status, result.scores, result.history
        trial.intermediate_losses, trial.epochs = result.intermediate_losses, result.epochs
        trial.seconds, trial.setup_seconds = result.seconds, result.setup_seconds
        trial.row_seconds = result.row_seconds
        trial.is_complete = bool(result.weights)
        if trial.is_complete:
            trial.parameters = sum(array.size for weights in result.weights for array in weights)
            trial.parameters += frozen_parameters
        trial.total_epochs += result.best_epoch
        trial.ended = self.budget.spent
        if result.error is not None:
            trial.reason = f"{type(result.error).__name__}: {result.error}"[:2000]
            if not trial.is_baseline and not self._errors:
                self._errors.append(result.error)
        self.history.add(
            trial, TrialArtifacts(result.weights, result.predictions) if trial.is_complete else None
        )

    def _conclude(self) -> None:
        trials, budget, epochs = self.history.trials, self.budget, self.state.epochs
        failed = [trial for trial in trials if trial.status == Status.FAILED]
        if self.interrupted:
            if not self.history.models:
                raise KeyboardInterrupt
            _checks.warn("The search was interrupted. Its best model so far is ready to use.")
        elif not self.history.has_model:
            raise self._why_no_model(failed) from next(iter(self._errors), None)
        elif failed:
            _checks.warn(
                f"{len(failed)} of {len(trials)} trials failed; leaderboard() gives each one's "
                f"reason. The first: {failed[0].reason}"
            )
        for dependency in self._unavailable:
            _checks.warn(f"{dependency.error}. The search went on without it.")
        if self.interrupted or not budget.has_time_limit or budget.resumed_seconds:
            return
        first = next(trial for trial in trials if trial.is_complete)
        networks = (t for t in trials if not t.gradient_free and t.status != Status.STOPPED)
        most = max((trial.epochs for trial in networks), default=math.inf)
        if first.ended - first.seconds + first.setup_seconds > budget.seconds - budget.reserved:
            _checks.warn(
                f"time_limit={budget.seconds:g} passed before the first model was compiled, so "
                "that one was trained for only a moment. Allow more time for a good model."
            )
        elif epochs and most < epochs:
            _checks.warn(
                f"The time limit of {budget.seconds:g} s left room for {most:.1f} epochs, and not "
                f"for epochs={epochs}. Raise time_limit, or set max_trials alone to lift it."
            )

    def _why_no_model(self, failed: list[Trial]) -> Exception:
        if failed:
            return RuntimeError(f"All {len(failed)} trials failed. The first: {failed[0].reason}")
        for dependency in self._unavailable:
            return Unavailable(f"{dependency.error}. {dependency.alternative}")
        if self.state.max_model_size:
            folds = len(self.state.problem.dataset.folds)
            hint = f" Each counts {folds} times, once a fold; validation_split makes that 1."
            return ValueError(
                f"No candidate was found within max_model_size={self.state.max_model_size} "
                f"parameters. Raise it.{hint if folds > 1 else ''}"
            )
        return RuntimeError("The tuner's oracle proposed no trial.")
