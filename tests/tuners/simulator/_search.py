"""An executor whose lanes only keep time, and one search on it."""

import math
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np

from fastak._records import Status
from fastak.backend import BuildOnlyKernels
from fastak.blocks import BASELINE
from fastak.layers import useful_threads
from fastak.training import CacheStatus, Scorer, SearchProblem, TrainResult, cohort_work
from fastak.tuners import Budget, SearchCallback, SearchState, SearchStorage, make_tuner
from fastak.tuners._history import TrialHistory
from fastak.tuners._search import Search
from fastak.tuners.executors._base import DEVICE, lane_for
from fastak.tuners.executors._lanes import divide_cores

_THREAD_ECONOMY = 0.7  # trees are quicker by their threads to this power; an assumption


class Outcome(NamedTuple):
    """`idle` is each kind of lane's share of the time without work. Compiling is no work."""

    trials: list
    best: object
    seconds: float
    idle: dict
    compiling: float  # the seconds that lanes waited for it


class _Kernels(BuildOnlyKernels):
    def __init__(self, machine):
        super().__init__("auto", machine.gpu)
        self._machine = machine

    def throughput(self):
        return self._machine.throughput

    def can_stack(self, model):
        return not any(len(weight.shape) == 4 for weight in model.weights)


class _Executor:
    place, closing_seconds = "", 0.0

    def __init__(self, problem, machine, curves, workers, is_timed):
        self.problem, self._machine, self._curves = problem, machine, curves
        self.compiles_ahead = is_timed and bool(machine.gpu) and workers == 1
        self.lanes, self._cores = {DEVICE: workers}, {DEVICE: machine.cores}
        if self.compiles_ahead:
            self.lanes, self._cores = divide_cores(problem, machine.cores)
        self.worked, self.compiling = Counter(), 0.0
        self._waited, self._ends, self._ready = machine.start, [], {}

    @property
    def now(self):
        """The search loop's own time is that of building candidates."""
        return self._waited + self._machine.build * sum(map(len, self.problem._built.values()))

    @property
    def pending(self):
        return len(self._ends)

    def cache_status(self):
        return CacheStatus(frozenset(key for key, _ in self._ready))

    def compile_ahead(self, requests):
        for request in requests:
            if sum(end > self.now for end in self._ready.values()) <= self._cores[DEVICE]:
                self._compile(request)

    def submit(self, request, progress):
        candidate = self.problem.describe(request.values)
        lane = lane_for(candidate, self.lanes)
        if BASELINE in request.values:
            result = TrainResult(scores={"loss": self._curves.baseline}, weights=[[]])
        elif candidate.gradient_free:
            result = self._solve(request, candidate, self._cores[lane])
        else:
            result = self._train(request, candidate)
        seconds = sum(each.seconds for each in result.all)
        self.compiling += result.setup_seconds
        self.worked[lane] += seconds - result.setup_seconds
        self._ends.append((self.now + seconds, request.id, request, result))

    def next_result(self, *, in_order):
        self._ends.remove(first := self._ends[0] if in_order else min(self._ends))
        self._waited += max(first[0] - self.now, 0)
        return first[2:]

    def _compile(self, request):
        """Return a request's program, and when that is ready."""
        candidate, problem = self.problem.describe(request.values), self.problem
        steps = request.sure_epochs * problem.rows / problem.batch_size / request.width
        program = self._machine.program(candidate, steps)
        key = candidate.program, program
        return program, self._ready.setdefault(key, self.now + program.compiling)

    def _train(self, request, candidate):
        problem, folds, (program, ready) = self.problem, len(request.folds), self._compile(request)
        setup, points = max(ready - self.now, 0), [request.values, *request.companions]
        step = program.step + candidate.flops * problem.batch_size * request.width / program.rate
        epoch = (
            step * math.ceil(problem.rows / problem.batch_size) * math.ceil(folds / request.width)
        )
        work = cohort_work(len(points), folds, request.width)
        seconds = request.seconds - max(setup - request.compile_allowance, 0)
        if request.must_produce_model:
            seconds = max(seconds, 0.75)
        if seconds <= 0:
            return TrainResult(Status.STOPPED, seconds=setup, setup_seconds=setup)
        epochs = min(request.epochs, seconds / epoch / work)
        total = epochs + (request.weights[0][0].item() if request.weights else 0)
        first, *companions = (
            TrainResult(
                scores={"loss": self._curves.trained(problem.describe(values), total)},
                weights=[[np.array(total)]],
                epochs=epochs,
                best_epoch=epochs,
                row_seconds=epoch / folds / problem.rows,
            )
            for values in points
        )
        first.companions, first.setup_seconds = companions, setup
        first.divide(setup + epochs * epoch * work)
        return first

    def _solve(self, request, candidate, cores):
        """Trees that are cut short, or that see a sample, have a higher loss."""
        folds, rows = len(request.folds), len(request.folds[0].train)
        loss, seconds = self._curves.solved(candidate)
        useful = useful_threads(self.problem.dataset.source.nbytes // 4)
        threads = min(useful, cores) / min(useful, 2) if candidate.family == "trees" else 1
        needed = (
            seconds * self._machine.slowness / threads**_THREAD_ECONOMY * rows / self.problem.rows
        )
        seconds = min(needed, max(request.seconds, 0.2))
        loss *= (needed / seconds * self.problem.rows / rows) ** 0.05
        result = TrainResult(scores={"loss": loss}, weights=[[]], epochs=1, seconds=seconds)
        result.row_seconds, result.intermediate_losses = (
            seconds / folds / rows,
            [loss] * (folds - 1),
        )
        if folds > 1 and request.prunes(0, loss):
            result.status, result.weights, result.seconds = Status.STOPPED, [], seconds / folds
        return result


def simulate(task, machine, curves, time_limit=None, *, max_trials=None, workers=1, tuner="greedy"):
    """Run one search. `workers` are identical machines, as on Ray."""
    graph, dataset = task
    scorer = Scorer(graph.heads, dataset.specs)
    problem = SearchProblem(graph, dataset, scorer, _Kernels(machine), seed=0)
    executor = _Executor(problem, machine, curves, workers, bool(time_limit or not max_trials))

    class SimulatedBudget(Budget):
        elapsed = property(lambda self: executor.now)

    state = SearchState(
        executor, TrialHistory(scorer.rank), SimulatedBudget(time_limit, max_trials)
    )
    with warnings.catch_warnings(action="ignore"):
        Search(state, SearchStorage(None), SearchCallback()).run(make_tuner(tuner))
    idle = {k: 1 - executor.worked[k] / n / executor.now for k, n in executor.lanes.items()}
    best = state.history.ranked()[0]
    return Outcome(state.history.started, best, executor.now, idle, executor.compiling)
