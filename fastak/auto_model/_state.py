"""All that `fit` leaves behind, and its way into a file and back."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np

from fastak._records import Member, Trial
from fastak.auto_model import _arguments
from fastak.auto_model._params import Unset
from fastak.backend import KernelManager
from fastak.blocks import Graph
from fastak.data import Dataset, Specs, inputs_of
from fastak.serving import Predictor, saved_file
from fastak.training import assemble
from fastak.tuners import SearchResults


@dataclass(frozen=True)
class FittedState:
    """
    Attributes:
        arguments: The constructor's, as they were in `fit`.
        rows: The leaderboard's, best first.
        objective: The score that ranks them, without `val_`.
        history: As in `Dataset`.
        runners_up: The other trials whose weights were kept. They are never stored.
        examples: A few rows of each input, to check exports on. Nor are they.
    """

    arguments: Mapping[str, Any]
    heads: Sequence[Any]
    predictor: Predictor
    rows: Sequence[Trial]
    members: Sequence[Member]
    objective: str
    direction: str
    seed: int
    batch_size: int | None
    history: Mapping[str, np.ndarray]
    runners_up: Sequence[Predictor] = ()
    examples: Sequence[np.ndarray] = ()

    @property
    def results(self) -> SearchResults:
        objective = keras_tuner.Objective(f"val_{self.objective}", self.direction)
        return SearchResults(
            self.rows, objective, [p.export for p in (self.predictor, *self.runners_up)]
        )

    def __getstate__(self) -> dict[str, Any]:
        """For pickle. The predictor holds all the weights that are needed."""
        members = [dataclasses.replace(member, weights=()) for member in self.members]
        return {**vars(self), "members": members, "runners_up": (), "examples": ()}

    def write(self, path: Path, estimator: str, threshold: float) -> None:
        arguments = {**self.arguments, "threshold": threshold}
        record = {
            "estimator": estimator,
            "arguments": _arguments.encode(
                {
                    name: arguments[name]
                    for name, value in self.arguments.items()
                    if not isinstance(value, Unset)
                }
            ),
            "specs": self.predictor.specs.to_json(),
            "trials": [trial.to_json() for trial in self.rows],
            "members": [
                {"values": m.values, "share": m.weight, "epochs": m.epochs} for m in self.members
            ],
            **{name: getattr(self, name) for name in _PLAIN},
        }
        saved_file.write(
            path, record, self.predictor.kernels.run(self.predictor.factory), self.history
        )


_PLAIN = ("objective", "direction", "seed", "batch_size")
_EXAMPLES = 32


def examples_of(dataset: Dataset) -> list[np.ndarray]:
    rows = dataset.folds[0].train
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).astype(int)]
    return list(dataset.source.take(rows, *inputs_of(dataset.specs)).values())


def predictor_of(
    graph: Graph, specs: Specs, members: Sequence[Member], kernels: KernelManager
) -> Predictor:
    return Predictor(specs, functools.partial(assemble, graph, specs, members), kernels)


def read_state(
    path: Path, known: Mapping[str, Any], kernels: KernelManager
) -> tuple[str, FittedState]:
    """The estimator's class name, and its state. The heads are left for the estimator to add."""
    record, content, history = saved_file.read(path)
    # Built now, so that a missing class is reported by `load`; the first use then takes this one.
    built = [kernels.run(lambda: saved_file.load_model(content, known))]

    def factory() -> Any:
        return built.pop() if built else saved_file.load_model(content, known)

    try:
        return record["estimator"], FittedState(
            arguments=_arguments.decode(record["arguments"], known) | {"kernels": kernels.choice},
            heads=(),
            history=history,
            predictor=Predictor(Specs.from_json(record["specs"]), factory, kernels),
            rows=[Trial.from_json(row) for row in record["trials"]],
            members=[Member(**member) for member in record["members"]],
            **{name: record[name] for name in _PLAIN},
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its record cannot be read ({error!r}).") from error
