"""A linear model of numbers, categories and n-grams, as a layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from keras import ops

from fastak import _clock
from fastak.backend import framework
from fastak.layers._base import INT, integers, register
from fastak.layers._estimators._base import FitData, HeadEstimator
from fastak.layers._estimators._custom_loss import CustomLoss
from fastak.layers._tabular._lookup import EMPTY, find
from fastak.layers._text._tokens import MODULUS, collect, ids_once, rarity, unit_rows

# These three are untuned. The limits bound the time and the memory.
_MAX_WEIGHTS = 2_000_000
_MAX_ENTRIES = 100_000_000  # in the sparse matrix; beyond that, rows are left out
_TEXT_SCALE = 3.0  # lets one penalty suit both a unit vector of n-grams and standardised numbers
_MANY_OUTPUTS, _READING_SHARE = 10, 0.3  # untuned; the share is of the time left for fitting
_SPAN = MODULUS + 1


@register
class Linear(HeadEstimator):
    """A linear model of a dict: `dense` numbers, `Lookup`'s `ids`, and any other bags of hashes.

    A bag counts each hash once, weighted by its rarity, and is scaled to a fixed length. Its
    vocabulary is the hashes that occur in at least two training rows.

    Args:
        sizes: The number of ids in each categorical column.
        contrast: Also weight a hash by how unevenly it is spread over the classes (Wang and
            Manning, 2012).
    """

    samples_itself = True
    _arrays: ClassVar[Mapping[str, str]] = {
        "keys": INT,
        **dict.fromkeys(("rarity", "kernel", "bias"), "float32"),
    }

    def __init__(
        self,
        units: int,
        task: str,
        sizes: Sequence[int] = (),
        contrast: bool = False,
        shapes: Mapping[str, Sequence[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, task, shapes, **kwargs)
        self.sizes = tuple(sizes)
        self.contrast = contrast

    def build(self, input_shape: Mapping[str, Any]) -> None:
        self._width = sum(shape[1] for shape in input_shape.values())
        self._bags = tuple(sorted(input_shape.keys() - {"dense", "ids"}))
        # The kernel's rows: the dense numbers, each column's ids from 0, and then the keys.
        self._dense = input_shape["dense"][1] if "dense" in input_shape else 0
        self._fixed = self._dense + sum(self.sizes) + len(self.sizes)
        kernel = (self._fixed + 1, self.outputs)
        self._add_arrays(keys=(1,), rarity=(1,), kernel=kernel, bias=(self.outputs,))

    @framework.integer_arithmetic
    def call(self, inputs: Mapping[str, Any]) -> Any:
        kernel, total = ops.convert_to_tensor(self.kernel), ops.convert_to_tensor(self.bias)
        if "dense" in inputs:
            total = total + ops.matmul(inputs["dense"], kernel[: self._dense])
        if "ids" in inputs:
            total = total + ops.sum(
                framework.gather(kernel, inputs["ids"] + integers(self._starts())), axis=1
            )
        for number, name in enumerate(self._bags):
            total = total + self._of_bag(inputs[name], number, kernel)
        return self._for_head(total)

    def _of_bag(self, hashes: Any, number: int, kernel: Any) -> Any:
        keys, rarities = self.keys.shape[0], ops.convert_to_tensor(self.rarity)
        # With many outputs, a row of the kernel for each hash would be far more than all the keys.
        is_dense = self.outputs > _MANY_OUTPUTS and keys < hashes.shape[1] * self.outputs
        hashes = hashes if is_dense else ops.sort(hashes, axis=1)
        place, known = find(integers(self.keys), hashes + number * _SPAN, 0, keys)
        if is_dense:
            counts = collect(ops.cast(known & (hashes > 0), "int32"), place, keys)
            values = unit_rows(ops.where(counts > 0, rarities, 0.0)) * _TEXT_SCALE
            return ops.matmul(values, kernel[self._fixed :])
        first = hashes > ops.pad(hashes, ((0, 0), (1, 0)))[:, :-1]
        values = ops.where(first & known, framework.gather(rarities, place), 0.0)
        rows = framework.gather(kernel, place + self._fixed)
        return ops.sum(unit_rows(values)[..., None] * _TEXT_SCALE * rows, axis=1)

    def fit_flops(self) -> float:
        return self._width * (10_000 + 6_000 * self.outputs)

    def fit_targets(self, data: FitData) -> None:
        from fastak.layers._estimators import _regression

        rows, fixed, bags = self._read(data)
        wanted, data = self._wanted(data)[:rows], data.first(rows)
        most = min(_MAX_WEIGHTS / self.outputs, data.parameter_budget / (2 + self.outputs))
        keys, rarities, parts = [], [], [fixed]
        for number in range(len(bags)):
            bag, bags[number] = bags[number], None  # so that it is freed once it has been cut down
            counts = np.bincount(bag.indices[: bag.indptr[data.rows]], minlength=_SPAN)
            kept = np.flatnonzero(counts >= (2 if data.rows > 50 else 1))
            kept = np.sort(
                kept[np.argsort(-counts[kept], kind="stable")][: max(int(most / len(bags)), 0)]
            )
            keys.append(kept + number * _SPAN)
            rarities.append(rarity(counts[kept], data.rows))
            parts.append(_regression.unit_rows(bag[:, kept], rarities[-1], _TEXT_SCALE))
        loss = CustomLoss(self.target_loss, data) if self.target_loss else None
        problem = _regression.Problem(parts, wanted, self.task, self.outputs, self.contrast, loss)
        kernel, bias = _regression.fit(problem, data)
        self._hold(
            keys=np.concatenate([*keys, [EMPTY]]),
            rarity=np.concatenate([*rarities, [0.0]]),
            kernel=np.pad(kernel, ((0, 1), (0, 0))),
            bias=bias,
        )

    def _read(self, data: FitData) -> tuple[int, Any, list[Any]]:
        """Return the row count, a matrix of numbers and categories, and a matrix for each bag."""
        from scipy import sparse

        def indicators(columns: np.ndarray, present: np.ndarray, width: int) -> Any:
            starts = np.r_[0, np.cumsum(present.sum(1))].astype("int32")
            ones = np.ones(starts[-1], "float32")
            return sparse.csr_array((ones, columns[present], starts), (len(columns), width))

        chunks, reached, entries, end = [], 0, 0, data.until(_READING_SHARE)
        for chunk in data.inputs():
            count = len(next(iter(chunk.values())))
            fixed = sparse.csr_array((count, self._fixed), dtype="float32")
            if "ids" in chunk:
                fixed = indicators(chunk["ids"] + self._starts(), chunk["ids"] >= 0, self._fixed)
            if "dense" in chunk:
                dense = sparse.csr_array(chunk["dense"])
                dense.resize(fixed.shape)
                fixed = fixed + dense
            hashes = [ids_once(chunk[name]) for name in self._bags]
            chunks.append([fixed, *(indicators(h, h > 0, _SPAN) for h in hashes)])
            reached, entries = reached + count, entries + sum(m.nnz for m in chunks[-1])
            if entries > _MAX_ENTRIES or _clock.now() > end:
                break
        fixed, *bags = (sparse.vstack(pieces, "csr") for pieces in zip(*chunks, strict=True))
        return reached, fixed, bags

    def _starts(self) -> np.ndarray:
        sizes = np.array(self.sizes) + 1
        return (self._dense + np.cumsum(sizes) - sizes).astype("int32")
