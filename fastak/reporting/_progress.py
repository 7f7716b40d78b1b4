"""Puts a search's events into words."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras

from fastak._records import BLEND, Status, Trial
from fastak.blocks import PORTFOLIO
from fastak.reporting._displays import Log, display_for
from fastak.reporting._scores import familiar, number
from fastak.tuners import FULL, START, SearchCallback, SearchState

_QUIET_SECONDS = 2.0  # a prediction that is done sooner shows nothing


def reporter_for(verbose: Any) -> SearchCallback:
    display = display_for(verbose)
    return SearchCallback() if display is None else ProgressReporter(display)


@contextlib.contextmanager
def row_counter(verbose: Any) -> Iterator[Callable[[int, int], None]]:
    """Show the progress of a long prediction."""
    start, displays = time.monotonic(), list[Log | None]()

    def count(done: int, rows: int) -> None:
        if done < rows and time.monotonic() - start > _QUIET_SECONDS:
            displays.extend(() if displays else [display_for(verbose)])
            if displays[0] and displays[0].is_due():
                displays[0].status(f"{done:,} of {rows:,} rows", done / rows)

    try:
        yield count
    finally:
        for display in filter(None, displays):
            display.close()


class ProgressReporter(SearchCallback):
    def __init__(self, display: Log) -> None:
        self._display = display

    def on_search_begin(self, state: SearchState) -> None:
        dataset, budget = state.problem.dataset, state.budget
        rows = f"{len(dataset.folds[0].train):,} rows, and {len(dataset.scored_rows):,} to validate"
        if len(dataset.folds) > 1:
            rows = f"{len(dataset.unsplit().folds[0].train):,} rows in {len(dataset.folds)} folds"
        limits = [f"{budget.seconds:g} s"] * budget.has_time_limit
        limits += [f"{budget.max_trials} trial(s)"] * bool(budget.max_trials)
        self._begin(state, f"{rows}; at most {' or '.join(limits)}")
        for summary in filter(None, (spec.summary() for spec in dataset.specs.inputs)):
            self._display.line(f"Reading {summary}")
        if earlier := state.history.trials:
            self._display.line(
                f"Resuming after {len(earlier)} trial(s) and {budget.resumed_seconds:.0f} s"
            )

    def on_retrain_begin(self, state: SearchState) -> None:
        self._begin(state, f"retraining on {state.problem.rows:,} rows")

    def on_photo_decoded(self, done: int, files: int) -> None:
        if done == files:
            self._display.line(f"Decoded {files:,} photo(s)")
        elif self._display.is_due():
            self._display.status(f"decoding {done:,} of {files:,} photos", done / files)

    def on_message(self, message: str) -> None:
        self._display.line(message)

    def on_progress(
        self, title: str, folds: int, done: float, planned: float, unit: str = "epochs"
    ) -> None:
        if not planned or not self._display.is_due():
            return
        if unit != "epochs":
            self._display.status(
                f"{title}, features of {done:,}/{planned:,} {unit}", done / planned
            )
        else:
            each = planned / folds
            fold = min(math.ceil(done / each), folds)
            where = f"fold {fold}/{folds}, " * (folds > 1)
            epoch = f"{title}, {where}epoch {done - (fold - 1) * each:.1f}/{each:.3g}"
            self._display.status(" | ".join([epoch, *self._standing()]), done / planned)

    def on_trial_end(self, trial: Trial) -> None:
        if trial.is_baseline:
            self._display.line(f"{trial.name:<{self._width}} {self._scores(trial)}")
            return
        origin = f" from trial {trial.parent}" if trial.parent else ""
        length = "" if trial.gradient_free else f"{trial.epochs:.3g} epochs{origin}"
        is_plain = trial.origin in ("", START, FULL) or trial.origin.startswith(PORTFOLIO)
        preset = "" if is_plain else f"trying {trial.origin.split('/')[-1]}"
        what = ", ".join(filter(None, (self._scores(trial), trial.family, length, preset)))
        parts = [f"{what}, {trial.seconds:.1f} s"]
        if trial.status == Status.FAILED:
            parts = [f"failed: {trial.reason.splitlines()[0][:200]}"]
        elif trial.status != Status.COMPLETED:
            parts[0] += f", {trial.status}"
        title = f"trial {trial.name}".ljust(self._width)
        self._display.line(f"{title} {' | '.join([*parts, *self._standing()])}")

    def on_search_end(self, trial: Trial) -> None:
        what = f"a blend, {trial.reason}" if trial.name == BLEND else f"trial {trial.name}"
        if trial.is_baseline:
            what = f"the baseline {trial.name}".removesuffix(" baseline")
        seconds = self._state.budget.elapsed
        score = familiar(trial.scores, self._state.problem.scorer.objective)
        self._display.line(f"Done in {seconds:.1f} s: validation {score} with {what}")

    def close(self) -> None:
        self._display.close()

    def _begin(self, state: SearchState, work: str) -> None:
        self._state = state
        self._width = max(map(len, ["trial 100", *state.problem.graph.baselines]))
        kernels = state.problem.kernels
        device = f"{kernels.gpu.name} ({kernels.name} kernels)" if kernels.gpu else "the CPU"
        if (count := state.problem.replicas.count) > 1:
            device = f"{count} replicas of {device}"
        device = state.executor.place or device
        self._display.line(f"fastak on {device} with {keras.backend.backend()}: {work}")

    def _scores(self, trial: Trial) -> str:
        """Format the objective, and the first other score that does not repeat a loss."""
        scorer, scores = self._state.problem.scorer, trial.scores
        losses = [score for name, score in scores.items() if name.endswith("loss")]
        others = [name for name in scorer.listed if scores.get(name) not in losses]
        names = list(dict.fromkeys([scorer.objective, "loss", *others]))[:2]
        return " ".join(f"val_{name} {number(scores[name])}" for name in names if name in scores)

    def _standing(self) -> list[str]:
        budget, objective = self._state.budget, self._state.problem.scorer.objective
        best = [t for t in self._state.history.ranked()[:1] if t.is_complete]
        parts = [f"best {familiar(trial.scores, objective)}" for trial in best]
        if (running := len(self._state.history.running)) > 1:
            parts.insert(0, f"{running} running")
        return (
            parts + [f"{max(budget.seconds - budget.spent, 0):.0f} s left"] * budget.has_time_limit
        )
