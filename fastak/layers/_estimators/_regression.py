"""Ridge and logistic regression on sparse matrices, with a deadline.

scikit-learn's solvers cannot be stopped at a deadline, nor scale a feature for each class.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from fastak import _clock
from fastak.layers._estimators._base import FitData
from fastak.layers._estimators._custom_loss import CustomLoss
from fastak.layers._estimators._lbfgs import minimise

# Each penalty starts from the solution of the one before, until the validation loss rises.
_PENALTIES = tuple(100 * 3.0**-k for k in range(10))
# Untuned. With more outputs or more entries, one split chooses the penalty well enough.
_MANY_OUTPUTS, _MANY_ENTRIES = 10, 5_000_000
_COSTLY_OUTPUTS = 100  # with more, there is seldom time for every penalty, or to converge
_MIN_STEPS, _ENTRY_SECONDS, _OUTPUT_SECONDS = 25, 5e-10, 3e-9  # for each output of each step
_CHUNK = 1 << 19  # outputs that are computed at a time, so that they stay in the cache
_PRODUCTS = 200  # roughly the matrix products that a fit takes, over all its penalties
_MAX_RANK = 2048  # at this rank, finding the principal axes takes about a second
_DENSE_SPEEDUP = 16  # untuned; of a dense product over a sparse one, for each entry
_MAX_LOG_RATE = 30.0  # far above any target, and far below float32's overflow
_OUTSIDE_DOMAIN = 100.0  # a loss far above any other, but finite for the line search


@dataclass(frozen=True)
class Problem:
    """What a linear model is fitted to. `parts` is one array, or a sparse matrix and then bags."""

    parts: Sequence[Any]
    wanted: np.ndarray
    task: str
    outputs: int
    contrast: bool
    loss: CustomLoss | None = None


def unit_rows(bag: Any, weights: np.ndarray, length: float) -> Any:
    bag = sparse.csr_array((weights[bag.indices], bag.indices, bag.indptr), bag.shape)
    norms = np.sqrt(np.maximum(bag.power(2).sum(axis=1), 1e-12))
    bag.data *= np.repeat(length / norms, np.diff(bag.indptr))
    return bag


def fit(problem: Problem, data: FitData) -> tuple[np.ndarray, np.ndarray]:
    """Fit the kernel and the bias, with the penalty that does best on the validation rows."""
    x, restore = _reduced(problem)
    is_large = problem.outputs > _MANY_OUTPUTS or x.size > _MANY_ENTRIES
    splits, is_costly = data.splits()[: 1 if is_large else None], problem.outputs > _COSTLY_OUTPUTS
    share = _affordable_share(x, problem.outputs, data.deadline)
    fits = [_Fit(problem, x, data, _sample(train, share)) for train, _ in splits]
    validations = [_Fit(problem, x, data, validation, plain=True) for _, validation in splits]
    deadline = data.until(1.0 if data.num_validation else 0.7)
    best = (np.inf, _PENALTIES[0], fits[0].solution, fits[0].weights)
    if is_costly and problem.wanted.ndim == 1 and not sparse.issparse(x):
        weights = _discriminant(x, problem, data.weights, splits[0][0])
        best = (validations[0].loss(weights)[0], 0.0, weights, weights)
    for penalty in _PENALTIES[2::2] if is_costly else _PENALTIES:
        for one in fits:
            one.descend(penalty, min(data.until(0.3), deadline) if is_costly else deadline)
        loss = sum(
            validation.loss(one.weights)[0]
            for one, validation in zip(fits, validations, strict=True)
        )
        if loss >= best[0] and penalty < 10:
            break
        best = min(best, (loss, penalty, fits[0].solution, fits[0].weights), key=lambda b: b[0])
        if _clock.now() > deadline:
            break

    _, penalty, solution, weights = best
    if not data.num_validation and not penalty:
        weights = _discriminant(x, problem, data.weights, np.arange(data.rows))
    elif not data.num_validation:
        final = _Fit(problem, x, data, _sample(np.arange(data.rows), share))
        final.solution = solution
        final.descend(penalty, data.deadline)
        weights = final.weights
    return restore(weights[:-1]), weights[-1]


def _affordable_share(x: Any, outputs: int, deadline: float) -> float:
    """Estimate the share of the rows on which the fewest useful steps end by the deadline."""
    entries = x.size / (1 if sparse.issparse(x) else _DENSE_SPEEDUP)
    seconds = _MIN_STEPS * outputs * (entries * _ENTRY_SECONDS + x.shape[0] * _OUTPUT_SECONDS)
    return min(max(deadline - _clock.now(), 0.5) / seconds, 1)


def _sample(rows: np.ndarray, share: float) -> np.ndarray:
    return rows[: max(int(share * len(rows)), 100)]  # the rows are already shuffled


def _discriminant(x: Any, problem: Problem, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Solve linear discriminant analysis, which takes one pass however many classes there are."""
    x, ids, own = x[rows], problem.wanted[rows].astype("int64"), weights[rows]
    by_class = sparse.csr_array((own, (ids, np.arange(len(rows)))), (problem.outputs, len(rows)))
    totals = by_class.sum(axis=1) + 1e-3
    means = by_class @ x / totals[:, None]
    rest, overall = x - means[ids], x.var(axis=0, dtype="float64")
    # Each class's mean uses up a row. A prior of no correlation counts as one row per column.
    spare = len(rows) - len(np.unique(ids)) + x.shape[1]
    within = (rest.T @ rest + np.diag(overall + 1e-4 * spare * overall.mean() + 1e-12)) / spare
    kernel = np.linalg.solve(within * (1 + 1 / np.median(totals).clip(1)), means.T)
    return np.vstack([kernel, np.log(totals) - (means * kernel.T).sum(axis=1) / 2], dtype="float32")


def _reduced(problem: Problem) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
    """Rotate the features onto their principal axes, where that pays.

    Return the features, and a function that maps coefficients back to the original features.

    A rotation changes no penalty. There are no more axes than rows, a dense product is far quicker
    than a sparse one, and a scale for each axis captures nearly all the curvature.
    """
    if not sparse.issparse(problem.parts[0]):
        return _turned(problem.parts[0])
    x = sparse.hstack(problem.parts, "csr", "float32")
    rank, is_scaled = min(x.shape), problem.contrast and len(problem.parts) > 1
    too_large = not 0 < rank <= _MAX_RANK or rank * x.shape[0] > _DENSE_SPEEDUP * x.nnz
    if is_scaled or problem.loss is not None or too_large:
        return x, lambda kernel: kernel
    if rank == x.shape[1]:
        return _turned(x.toarray().astype("float64"))
    x = x.astype("float64")
    gram = x.toarray() if x.shape[0] * x.shape[1] <= _DENSE_SPEEDUP * x.nnz else x
    gram = gram @ gram.T
    variances, axes = np.linalg.eigh(gram.toarray() if sparse.issparse(gram) else gram)
    kept = variances > 1e-13 * variances[-1]
    spreads, axes = np.sqrt(variances[kept]), axes[:, kept]
    return (axes * spreads).astype("float32"), lambda kernel: x.T @ (axes / spreads @ kernel)


def _turned(x: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    axes = np.linalg.eigh(x.T @ x)[1]
    return (x @ axes).astype("float32"), lambda kernel: axes @ kernel


class _Fit:
    """The linear model of some rows: its loss and its weights, with the bias as the last row."""

    def __init__(
        self, problem: Problem, x: Any, data: FitData, rows: np.ndarray, plain: bool = False
    ) -> None:
        self._task, self._x, self._row_weights = problem.task, x[rows], data.weights[rows, None]
        self._exclusive = problem.wanted.ndim == 1
        self._wanted = problem.wanted[rows].astype("int64" if self._exclusive else "float32")
        whole = data.for_products(self._x, problem.outputs, 0 if plain else _PRODUCTS)
        is_chunked = problem.loss is None and whole is self._x
        size = max(_CHUNK // problem.outputs, 1) if is_chunked else len(rows)
        parts = [slice(start, start + size) for start in range(0, len(rows), size)]
        self._chunks = [(part, self._x[part] if parts[1:] else whole) for part in parts]
        self.solution = np.zeros((x.shape[1] + 1, problem.outputs), "float32")
        # A weight is its solution times its scale, so one of a larger scale is penalised less.
        self._scales = np.ones_like(self.solution)
        self._scales[-1] = 5.0
        self._custom, self._rows = problem.loss, rows
        if problem.loss is not None:
            self.solution[-1] = problem.loss.constant / self._scales[-1]
        if problem.contrast and problem.parts[1:] and not plain:
            first = problem.parts[0].shape[1]
            self._scales[first:-1] = self._contrasts(first)

    @property
    def weights(self) -> np.ndarray:
        return self.solution * self._scales

    def loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Compute the summed loss, and its gradient with respect to the weights."""
        total, gradient = 0.0, np.zeros(weights.shape, "float32")
        for part, x in self._chunks:
            losses, slope = self._by_row(x @ weights[:-1] + weights[-1], self._wanted[part])
            total += float((losses * self._row_weights[part]).sum(dtype="float64"))
            slope *= self._row_weights[part]
            gradient[:-1] += x.T @ slope
            gradient[-1] += slope.sum(0)
        return total, gradient

    def _by_row(self, z: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute each row's loss, and its derivatives with respect to the outputs `z`."""
        if self._custom is not None:
            losses = np.nan_to_num(self._custom(self._rows, z), posinf=_OUTSIDE_DOMAIN)[:, None]
            slopes = [self._custom.slope(self._rows, z, k) for k in range(z.shape[1])]
            return losses, np.stack(slopes, axis=1, dtype="float32")
        if self._task == "values":
            return (z - wanted) ** 2 / 2, z - wanted
        if self._task == "rates":  # the loss is half the deviance, whose least is 0
            slope = np.exp(z := z.clip(None, _MAX_LOG_RATE)) - wanted
            return slope - wanted * (z - np.log(wanted)), slope
        if not self._exclusive:
            return np.logaddexp(0, z) - z * wanted, special.expit(z) - wanted
        z -= z.max(axis=1, keepdims=True)
        right = z[own := (np.arange(len(z)), wanted)][:, None]
        # Products with the denormal numbers of a hopeless class would be many times slower.
        totals = np.exp(z.clip(-_MAX_LOG_RATE, None, out=z), out=z).sum(axis=1, keepdims=True)
        z /= totals
        z[own] -= 1
        return np.log(totals) - right, z

    def descend(self, penalty: float, deadline: float) -> None:
        strides, is_dense = self._strides(penalty), not sparse.issparse(self._x)

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            solution = scaled * strides
            loss, gradient = self.loss(solution * self._scales)
            gradient *= self._scales
            gradient[:-1] += penalty * solution[:-1]
            gradient *= strides
            return loss + penalty / 2 * float(np.vdot(solution[:-1], solution[:-1])), gradient

        # A quadratic along its principal axes converges fast, so a tight tolerance is cheap.
        tolerance = 1e-7 if is_dense and self._task == "values" else 1e-5
        start = self.solution / strides
        self.solution = strides * minimise(
            objective, start, tolerance, deadline, is_scaled=is_dense
        )

    def _strides(self, penalty: float) -> Any:
        """Return a scale for each principal axis that equalises the objective's curvature."""
        if sparse.issparse(self._x):
            return 1.0
        bends = self._row_weights[:, 0]
        if self._task not in ("values", "rates"):
            weights, spreads = self.weights, []
            for z in (x @ weights[:-1] + weights[-1] for _, x in self._chunks):
                chances = special.softmax(z, axis=1) if self._exclusive else special.expit(z)
                spreads.append((chances * (1 - chances)).mean(axis=1))
            bends = bends * np.maximum(np.concatenate(spreads), 1e-6)
        along = np.r_[bends @ np.square(self._x) + penalty, bends.sum() * self._scales[-1, 0] ** 2]
        return (along[:, None] + 1e-12).astype("float32") ** -0.5

    def _contrasts(self, first: int) -> np.ndarray:
        """Return each hash's scale, from its log frequency ratio with and without each output."""
        present = self._x[:, first:]
        present.data[:] = 1
        classes = np.arange(self.solution.shape[1])
        sides = (self._wanted[:, None] == classes if self._exclusive else self._wanted > 0).astype(
            "float32"
        )
        inside, outside = (present.T @ side + 1 for side in (sides, 1 - sides))
        ratio = np.log(inside / inside.sum(0)) - np.log(outside / outside.sum(0))
        return 0.25 + np.abs(ratio)
