"""Grows trees with LightGBM, and reads them from its documented text format into arrays."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.backend import free_cores
from fastak.layers._estimators._base import FitData, timer
from fastak.layers._estimators._custom_loss import CustomLoss

_MAX_TREES = 4000  # untuned; every prediction walks all the trees
_MIN_ROUNDS = 10  # untuned
_PATIENCE = 3  # untuned; rounds without a gain, times the learning rate
# On fewer cells, a second thread gained nothing, and on busy cores its waiting made a fit far
# slower. That each further thread needs as many cells again is untuned.
_CELLS_PER_THREAD = 100_000
# On fewer cells, each fold finds its own number of rounds, which is quick and evens out the folds'
# noise. On the larger of ten small tables used for tuning, one number for all folds did as well.
_CELLS_TO_TUNE_ONCE = 20_000
_ALIKE = 0.1  # untuned; folds share their rounds if their sizes differ by at most this share
_MAX_BINS, _MIN_BINS = 100_000, 31  # in total, and per column; each bin costs time at every split
_NEVER = 3.4e38  # a leaf's threshold, which no feature is above
_FIXED = {
    "verbose": -1,
    "deterministic": True,
    "force_col_wise": True,
    "boost_from_average": False,
    "feature_pre_filter": False,
    "max_cat_to_onehot": 256,  # so that a split picks one category
    "min_data_in_bin": 1,
    "bagging_freq": 1,
    "histogram_pool_size": 256,  # megabytes
}
_OBJECTIVES = {"values": "l2", "rates": "poisson"}
_CATEGORICAL, _DEFAULT_LEFT, _KNOWS_GAPS = 1, 2, 8  # bits of a node's decision_type

Tree = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # feature, threshold, child, value


@dataclass(frozen=True)
class Problem:
    """What trees are fitted to: `x`, whose last `categories` columns are ids, and `wanted`."""

    x: np.ndarray
    categories: int
    wanted: np.ndarray
    task: str
    outputs: int
    loss: CustomLoss | None = None


def grow(
    problem: Problem, settings: Mapping[str, Any], data: FitData, parameter_budget: float
) -> dict[str, np.ndarray]:
    """Grow `Forest`'s weights, for the number of rounds that does best on the validation rows.

    Without validation rows, finding that number is two thirds of the work, so later folds of about
    the same size may reuse it.
    """
    kind = _Grower if problem.loss is None else _CustomGrower
    grower = functools.partial(kind, problem, settings, data)
    patience = round(_PATIENCE / settings["learning_rate"])
    most = max(_MAX_TREES // problem.outputs, 100)
    if data.num_validation:
        final = grower(*data.splits()[0])
        rounds = _best_round([final], patience, most, data.deadline)
    else:
        is_alike = abs(data.memo.get("rows", 0) - data.rows) <= _ALIKE * data.rows
        is_small = problem.x.size * problem.outputs < _CELLS_TO_TUNE_ONCE
        if not is_alike or (is_small and not data.is_refit):
            inner = [grower(*split) for split in data.splits()]
            deadline = data.until(0.85 * len(inner) / (len(inner) + 1))
            data.memo.update(rounds=_best_round(inner, patience, most, deadline), rows=data.rows)
        final, rounds = grower(np.arange(data.rows), np.arange(0)), data.memo["rounds"]
        for _ in itertools.takewhile(timer(data.deadline, _MIN_ROUNDS), range(rounds)):
            final.advance()
    return {"bias": final.bias, **_join(final.trees(rounds), problem.outputs, parameter_budget)}


def _best_round(growers: Sequence[_Grower], patience: int, most: int, deadline: float) -> int:
    """Find the number of rounds after which the growers' summed loss is least."""
    losses: list[float] = []
    best, has_time = 0, timer(deadline, _MIN_ROUNDS)
    while len(losses) < min(best + patience, most) and has_time(len(losses)):
        losses.append(sum(grower.advance() for grower in growers))
        best = len(losses) if not best or losses[-1] < losses[best - 1] - 1e-6 else best
    return best


def useful_threads(cells: int) -> int:
    """Count the threads that speed up the trees of a table of this size."""
    return 1 + cells // _CELLS_PER_THREAD


def _threads(cells: int) -> int:
    """Choose LightGBM's `num_threads` for a table of this size. 0 leaves the number to OpenMP.

    OpenMP's own default is every core of the host, even in a container that may use only a few.
    """
    useful = useful_threads(cells)
    if useful > 1 and "OMP_NUM_THREADS" in os.environ:
        return 0
    return min(useful, free_cores()) if useful > 1 else 1


class _Grower:
    """Grows one booster for a multiclass task, or else one per output, all on the same rows."""

    def __init__(
        self,
        problem: Problem,
        settings: Mapping[str, Any],
        data: FitData,
        train: np.ndarray,
        validation: np.ndarray,
    ) -> None:
        import lightgbm

        wanted, width = problem.wanted, problem.x.shape[1]
        weights = np.maximum(data.weights, 1e-9)
        parameters = {**settings, **_FIXED, "seed": data.seed % (1 << 31)}
        parameters["min_data_in_leaf"] = min(settings["min_data_in_leaf"], len(train) // 12 + 1)
        self._cells, self._is_timed = len(train) * width, data.deadline < np.inf
        parameters["num_threads"] = self._threads = _threads(self._cells)
        parameters["max_bin"] = min(
            settings.get("max_bin", 255), max(_MAX_BINS // width, _MIN_BINS)
        )
        if len(train) < 50:
            parameters["bagging_fraction"] = 1.0
        if wanted.ndim == 1:
            parameters |= {"objective": "multiclass", "num_class": problem.outputs}
            totals = np.bincount(wanted[train].astype("int64"), weights[train], problem.outputs)
            self.bias = np.log((totals + 0.1) / totals.sum())
            tasks = [(wanted, self.bias)]
        else:
            self.bias = np.average(wanted[train], axis=0, weights=weights[train])
            parameters.setdefault("objective", _OBJECTIVES.get(problem.task, "binary"))
            if problem.task == "rates":
                self.bias = np.log(self.bias)
            elif problem.task != "values":
                self.bias = np.log((self.bias + 1e-4) / (1 - self.bias + 1e-4))
            if problem.loss is not None:
                self.bias = problem.loss.constant
                parameters |= {"objective": "none", "metric": "None"}
            tasks = list(zip(wanted.T, self.bias[:, None], strict=True))

        def dataset(rows: np.ndarray, labels: np.ndarray, bias: np.ndarray, **more: Any) -> Any:
            contiguous = rows[-1] - rows[0] == len(rows) - 1  # then a view will do
            return lightgbm.Dataset(
                problem.x[rows[0] : rows[-1] + 1] if contiguous else problem.x[rows],
                np.ascontiguousarray(labels[rows], "float32"),
                init_score=np.repeat(bias, len(rows)),
                categorical_feature=list(range(width - problem.categories, width)),
                params=parameters,
                **more,
            )

        self._boosters = []
        for labels, bias in tasks:
            learned = dataset(train, labels, bias, weight=weights[train])
            self._boosters.append(lightgbm.Booster(parameters, learned))
            if len(validation):
                validated = dataset(
                    validation, labels, bias, weight=weights[validation], reference=learned
                )
                self._boosters[-1].add_valid(validated, "check")

    def advance(self) -> float:
        """Boost for one more round, and return the loss on the validation rows."""
        # Changing the thread count reseeds the sampling, which only a timed fit can accept.
        if self._is_timed and (threads := _threads(self._cells)) != self._threads:
            self._threads = threads
            for booster in self._boosters:
                booster.reset_parameter({"num_threads": threads})
        for booster in self._boosters:
            booster.update()
        return sum(score[2] for booster in self._boosters for score in booster.eval_valid())

    def trees(self, rounds: int) -> list[list[Tree]]:
        """Return each output's trees, in the order in which they grew."""
        found = []
        for booster in self._boosters:
            trees = read_trees(booster.model_to_string(num_iteration=rounds))
            stride = booster.num_model_per_iteration()
            found += [trees[k::stride] for k in range(stride)]
        return found


class _CustomGrower(_Grower):
    """Boosts on a user's loss. The loss may couple the outputs, so all of them are tracked."""

    def __init__(
        self,
        problem: Problem,
        settings: Mapping[str, Any],
        data: FitData,
        train: np.ndarray,
        validation: np.ndarray,
    ) -> None:
        super().__init__(problem, settings, data, train, validation)
        assert problem.loss is not None
        self._loss, self._weights = problem.loss, np.maximum(data.weights, 1e-9)
        self._train, self._validation = train, validation
        self._predictions = np.tile(self.bias, (len(problem.x), 1))

    def advance(self) -> float:
        for output, booster in enumerate(self._boosters):
            booster.update(fobj=functools.partial(self._derivatives, output))
            booster.eval_valid(functools.partial(self._record, output))
        if not len(rows := self._validation):
            return 0.0
        return np.average(self._loss(rows, self._predictions[rows]), weights=self._weights[rows])

    def _derivatives(self, output: int, scores: np.ndarray, _: Any) -> tuple[np.ndarray, ...]:
        rows = self._train
        self._predictions[rows, output] = scores
        found = self._loss.newton(rows, self._predictions[rows], output)
        return tuple(part * self._weights[rows] for part in found)

    def _record(self, output: int, scores: np.ndarray, _: Any) -> list[Any]:
        self._predictions[self._validation, output] = scores
        return []


def read_trees(text: str) -> list[Tree]:
    blocks = text.partition("\nend of trees")[0].split("\nTree=")[1:]
    fields = (dict(line.split("=") for line in b.splitlines() if "=" in line) for b in blocks)
    return [_read_tree({name: value.split() for name, value in f.items()}) for f in fields]


def _read_tree(fields: Mapping[str, Sequence[str]]) -> Tree:
    """Read a tree into arrays. The root is node 0, and split `i` has children 2i+1 and 2i+2."""
    leaves = np.array(fields["leaf_value"], "float64")
    count = 2 * len(leaves) - 1
    feature, threshold = np.zeros(count, "int64"), np.full(count, _NEVER, "float32")
    child, value = np.arange(count), np.zeros(count)
    if count == 1:
        return feature, threshold, child, leaves

    kind, column, left, right = (
        np.array(fields[name], "int64")
        for name in ("decision_type", "split_feature", "left_child", "right_child")
    )
    limit = np.clip(np.array(fields["threshold"], "float64"), -2e38, 2e38)
    categorical = kind & _CATEGORICAL > 0
    if categorical.any():  # the threshold then indexes a bitset that has one bit set
        words, ends = (list(map(int, fields[n])) for n in ("cat_threshold", "cat_boundaries"))
        picked = [
            32 * (b - a - 1) + words[b - 1].bit_length() - 1 for a, b in itertools.pairwise(ends)
        ]
        limit[categorical] = np.array(picked)[limit[categorical].astype("int64")]
    # LightGBM reads a gap as 0 if training had none. The fuller side is a better guess.
    sizes = np.array([*fields["internal_count"], *reversed(fields["leaf_count"])], "int64")
    gaps_left = np.where(kind & _KNOWS_GAPS, kind & _DEFAULT_LEFT, sizes[left] >= sizes[right]) > 0

    # LightGBM sends the picked category left, and writes leaf `j` as `~j`.
    pairs = np.where(categorical, [right, left], [left, right]).T
    origin = np.r_[0, pairs.reshape(-1)]
    inner, split = origin >= 0, origin[origin >= 0]
    rounded = limit.astype("float32")
    rounded = np.where(rounded > limit, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    feature[inner], threshold[inner] = (2 * column + ~gaps_left)[split], rounded[split]
    child[inner], value[~inner] = 2 * split + 1, leaves[~origin[~inner]]
    return feature, threshold, child, value


def _join(
    by_output: list[list[Tree]], outputs: int, parameter_budget: float
) -> dict[str, np.ndarray]:
    """Join the rounds that fit the budget into one list of nodes. Node 0 is an empty leaf."""
    trees = [_read_tree({"leaf_value": ["0"]})]
    roots, nodes = [], 1
    for number in range(max(map(len, by_output))):
        grown = {k: own[number] for k, own in enumerate(by_output) if number < len(own)}
        if (
            4 * (nodes + sum(len(t[0]) for t in grown.values())) + (number + 1) * outputs
            > parameter_budget
        ):
            break
        roots.append(np.zeros(outputs, "int64"))
        for k, (feature, threshold, child, value) in grown.items():
            trees.append((feature, threshold, child + nodes, value))
            roots[-1][k], nodes = nodes, nodes + len(feature)
    arrays = map(np.concatenate, zip(*trees, strict=True))
    found = dict(zip(("feature", "threshold", "child", "value"), arrays, strict=True))
    return found | {"roots": np.array(roots or [np.zeros(outputs, "int64")]).T}
