"""`load`: from a saved file or a search folder to an estimator."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastak import _checks, tuners
from fastak.auto_model import AutoModel, GraphAutoModel, read_state
from fastak.backend import KernelManager
from fastak.tasks._forecaster import TimeseriesForecaster
from fastak.tasks._image import ImageClassifier, ImageRegressor
from fastak.tasks._table import StructuredDataClassifier, StructuredDataRegressor
from fastak.tasks._text import TextClassifier, TextRegressor
from fastak.tuners import BEST, INDEX

_ESTIMATORS: dict[str, type[AutoModel]] = {
    kind.__name__: kind
    for kind in (
        AutoModel,
        GraphAutoModel,
        ImageClassifier,
        ImageRegressor,
        StructuredDataClassifier,
        StructuredDataRegressor,
        TextClassifier,
        TextRegressor,
        TimeseriesForecaster,
    )
}
_TUNERS = {name: getattr(tuners, name) for name in tuners.__all__}


@_checks.strict
def load(
    path: str | os.PathLike[str],
    custom_objects: Mapping[str, Any] | None = None,
    kernels: str = "auto",
) -> AutoModel:
    """Open what `save` wrote, or the best model of a search's folder, on any backend.

    No code is read from the file.

    Args:
        custom_objects: Your own classes and functions, by name. Layers are needed at once; losses
            and metrics only by `evaluate` and `retrain`, and blocks only by `retrain`.
        kernels: As in `AutoModel`.
    """
    file = Path(path).expanduser()
    file = _best_in(file) if file.is_dir() else file
    known, manager = {**_TUNERS, **(custom_objects or {})}, KernelManager(kernels)
    with open(file, "rb") as opened:
        name, fitted = read_state(opened, file, known, manager)
    if name not in _ESTIMATORS:
        raise ValueError(f"{file} holds a {name}, which this release lacks. Upgrade fastak.")
    return _ESTIMATORS[name]._restore(fitted)


def _best_in(folder: Path) -> Path:
    found = sorted(
        index.parent for depth in ("", "*/", "*/*/") for index in folder.glob(depth + INDEX)
    )
    if len(found) != 1:
        listed = "".join(f"\n  {search}" for search in found)
        raise ValueError(
            f"{folder} holds {len(found)} searches; load takes one, or a file.{listed}"
        )
    if not (found[0] / BEST).is_file():
        raise ValueError(f"The search in {found[0]} has not ended. Call the same fit to finish it.")
    return found[0] / BEST
