"""Where on disk a search lives, if anywhere."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from fastak.auto_model._params import Unset
from fastak.backend import Kernels
from fastak.blocks._graph import Graph, preset
from fastak.data import Dataset
from fastak.training import Scorer
from fastak.tuners._key import key
from fastak.tuners._tuners import make_tuner


def project_folder(directory: Any, project_name: Any) -> Path | None:
    if directory is None and isinstance(project_name, Unset):
        return None
    if not isinstance(directory, str | os.PathLike | None):
        raise TypeError(f"directory must be a path, but is {directory!r}.")
    if not isinstance(project_name, str):
        raise TypeError(f"project_name must be a string, but is {project_name!r}.")
    return Path(directory or ".", project_name).expanduser().absolute()


def search_name(
    estimator: Any, graph: Graph, dataset: Dataset, scorer: Scorer, kernels: Kernels, training: Any
) -> str:
    """`training` is `fit`'s splitting, batch size and epochs."""
    # What the default build asks for and makes shows a change in fastak's own blocks.
    space, shapes = preset({}), []
    with contextlib.suppress(Exception):  # the search reports it
        model = kernels.run(lambda: graph.build(space, dataset.specs, 0)).model
        shapes = [tuple(weight.shape) for weight in model.weights]
    return key(
        (dataset.source.fingerprint(), dataset.specs.to_json()),
        # Validation data is appended to the source, so where it starts counts too.
        len(dataset.scored_rows) if training[0] is None else None,
        (graph.wiring.inputs, graph.wiring.outputs, graph.recipes, graph.models),
        *graph.wiring.steps,
        (space.get_config(), shapes, estimator.max_model_size),
        (scorer.objective, scorer.direction, estimator._threshold),
        (make_tuner(estimator._tuner_argument), estimator.seed, training),
    )
