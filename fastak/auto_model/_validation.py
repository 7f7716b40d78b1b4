"""What the delivered model predicted for the rows that it was validated on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastak.data import UNSEEN, Dataset, ImageSpec, LabelSpec, labelled
from fastak.serving import OutputDecoder
from fastak.training import Scorer

_WORST = 8  # images to keep, which fill one row of a figure


@dataclass(frozen=True)
class Validation:
    """The validation rows in their order. Each list has one array for each head.

    Attributes:
        rows: The rows' numbers in the source.
        positions: The rows' positions in `x`, or in `validation_data`.
        images: For a model of images, the images with the largest losses, by their `positions`.
        files: The rows' paths, if they are photos.
    """

    rows: np.ndarray
    positions: np.ndarray
    targets: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]
    losses: Sequence[np.ndarray]
    images: dict[int, np.ndarray]
    files: np.ndarray | None = None

    @classmethod
    def of(cls, dataset: Dataset, scorer: Scorer, predictions: Sequence[np.ndarray]) -> Validation:
        """Collect the validation rows. A row that several folds scored gets their mean."""
        rows, places, counts = np.unique(
            dataset.scored_rows, return_inverse=True, return_counts=True
        )
        shares = 1 / counts[places].astype("float32")
        mean = sparse.csr_array((shares, (places, np.arange(len(places)))))
        outputs = [(mean @ own).astype("float32", copy=False) for own in predictions]
        targets = dataset.targets(rows)
        losses, images = scorer.row_losses(targets, outputs), {}
        if isinstance(dataset.specs.inputs[0], ImageSpec):
            worst = rows[np.argsort(-np.nan_to_num(losses[0], nan=-np.inf), kind="stable")[:_WORST]]
            pixels = dataset.source.take(worst, "x0")["x0"]
            images = dict(zip(dataset.positions_of(worst).tolist(), pixels, strict=True))
        files = np.array(dataset.files, object)[rows] if len(dataset.files) else None
        return cls(rows, dataset.positions_of(rows), targets, outputs, losses, images, files)

    def frames(self, decoder: OutputDecoder) -> list[pd.DataFrame]:
        """Return a table for each head, of the rows that have its target."""
        found, decisions = [], decoder.decide(self.outputs)
        for head, spec in enumerate(decoder.specs):
            known = labelled(self.targets[head])
            pair = {"actual": self.targets[head][known], "predicted": decisions[head][known]}
            columns = {n: v for name, x in pair.items() for n, v in _columns(name, x, spec).items()}
            columns["loss"] = self.losses[head][known]
            if isinstance(spec, LabelSpec):
                own = zip(spec.titles, self.outputs[head][known].T, strict=True)
                columns |= {f"p_{title}": column for title, column in own}
            columns |= {} if self.files is None else {"file": self.files[known]}
            found.append(pd.DataFrame(columns, pd.Index(self.positions[known], name="row")))
        return found


def _columns(name: str, encoded: np.ndarray, spec: Any) -> dict[str, Any]:
    if not isinstance(spec, LabelSpec):
        titles = [f"{name}_{n}" for n in spec.names or range(spec.width)]
        return dict(zip(titles if spec.width > 1 else [name], spec.restore(encoded).T, strict=True))
    if spec.form == "multi_label":
        return {name: [spec.labels[row > 0].tolist() for row in encoded]}
    labels, is_unseen = spec.labels[encoded.astype("int64")], encoded == UNSEEN
    return {name: np.where(is_unseen, np.array(None), labels) if is_unseen.any() else labels}
