from __future__ import annotations

from typing import Any, Self

from fastak import _checks
from fastak.auto_model._estimator import AutoModel, Callbacks


class Task(AutoModel):
    """A preset keeps its arguments, and makes the graph from them in `_ends`."""

    @_checks.strict
    def fit(  # type: ignore[override]
        self,
        x: Any = None,
        y: Any = None,
        epochs: int | None = None,
        callbacks: Callbacks = None,
        validation_split: float | None = None,
        validation_data: Any = None,
        *,
        batch_size: int | None = None,
        verbose: int | bool | None = None,
        time_limit: float | None = None,
        split: str = "auto",
        groups: Any = None,
        class_weight: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """`AutoModel.fit`, with the positional arguments in the order of AutoKeras's tasks."""
        return AutoModel.fit(**locals())
