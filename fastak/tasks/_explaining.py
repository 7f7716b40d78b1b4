"""The methods that say why a table's rows get their predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks, reporting
from fastak.auto_model import background_rows, parts_of, shapley_values
from fastak.data import LabelSpec, as_stream
from fastak.layers import single
from fastak.tasks._task import Task


class Explaining(Task):
    @_checks.strict
    def explain(self, x: Any, background: Any = None) -> Any:
        """Return a DataFrame of what each column adds to each row's prediction, as Shapley values.

        With the column `base`, a row sums to the prediction, or to the probability of the positive
        class. With more classes it sums to the predicted class's. Several targets or labels give a
        list of such frames.

        Args:
            background: The rows to compare with, of which at most 200 are used. Unset, they are
                made up from the distribution that each column had in training.
        """
        frames = self._explained(self._inputs(x), background)
        is_indexed = isinstance(x, pd.DataFrame)
        return single([frame.set_axis(x.index) if is_indexed else frame for frame in frames])

    @_checks.strict
    def plot_explanation(self, x: Any, background: Any = None) -> Any:
        """Draw one row's effects by size, or for several rows each column's values and effects.

        Of several targets or labels, the first is drawn.
        """
        spec: Any = self._fitted.predictor.specs.inputs[0]
        table = spec.open(x, "x", every_row=True)
        values = self._explained(self._inputs(table), background)[0]
        used = [column for column in spec.columns if column.type != "ignore"]
        cells = {
            column.name: pd.Categorical.from_codes(*own) if isinstance(own, tuple) else own
            for column, own in zip(used, table.values(used, "x"), strict=True)
        }
        return reporting.plot_explanation(values, pd.DataFrame(cells))

    def _explained(self, inputs: list[Any], background: Any) -> list[pd.DataFrame]:
        fitted = self._fitted
        spec: Any = fitted.predictor.specs.inputs[0]
        with reporting.row_counter(self.verbose) as count:
            found = shapley_values(fitted.on_hashes, inputs, self._background(background), count)
            values, bases = map(np.array, zip(*found, strict=True))
        (target,), (positive,) = self._decoder.specs, self._decoder.positives
        chosen: Any = np.arange(target.width)[:, None]
        if not isinstance(target, LabelSpec):
            bases = bases if target.shift is None else bases + target.shift
        elif target.form != "multi_label":
            chosen = [positive if target.is_binary else (values.sum(1) + bases).argmax(1)]
        used = [column.name for own in spec.groups.values() for column in own]
        names, base, rows = [column.name for column in spec.columns], "base", np.arange(len(values))
        while base in names:
            base += "_"
        frames = (pd.DataFrame(values[rows, :, own], columns=used) for own in chosen)
        return [
            frame.reindex(columns=names, fill_value=0.0).assign(**{base: bases[rows, own]})
            for frame, own in zip(frames, chosen, strict=True)
        ]

    def _background(self, given: Any) -> dict[str, np.ndarray]:
        spec: Any = self._fitted.predictor.specs.inputs[0]
        if given is not None:
            columns = list(spec.encode(as_stream(given), "background").values())
            return parts_of(spec, columns, background_rows(spec, len(columns[0])))
        stored = self._fitted.background or {}
        if not stored and any(c.type in ("numerical", "categorical", "date") for c in spec.columns):
            raise ValueError(
                "This model is from before version 0.3. Pass some rows as background=."
            )
        return {part: own[background_rows(spec, len(own))] for part, own in stored.items()}
