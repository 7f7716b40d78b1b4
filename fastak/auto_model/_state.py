"""The state that `fit` produces, and how it is saved and read back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import keras
import keras_tuner
import numpy as np

from fastak._records import Member, Trial
from fastak.auto_model import _arguments, _quantiles, _shapley
from fastak.auto_model._params import Unset
from fastak.auto_model._validation import Validation
from fastak.backend import KernelManager
from fastak.blocks import Graph
from fastak.data import Dataset, Specs, inputs_of
from fastak.serving import Predictor, embedder, saved_file
from fastak.training import assemble
from fastak.tuners import SearchResults


@dataclass(frozen=True)
class FittedState:
    """What a fitted estimator has learned.

    Attributes:
        arguments: The constructor's arguments, as they were in `fit`.
        rows: The leaderboard's rows, best first.
        objective: The score that ranks the rows, without `val_`.
        history: What predicting needs of the data itself, such as the end of each series.
        calibration: What each head learned from the validation predictions, for `retrain`.
        threshold: The best threshold on the validation rows, if exactly one head has a threshold.
        quantiles: The tables from `_quantiles.fit`, if the user asked for quantiles.
        spread: Builds the model of the errors' size that goes with `quantiles`, if there is one.
        background: The synthetic rows that a table's explanations start from.
        runners_up: The other trials whose weights were kept. Not saved.
        examples: A few rows of each input, to check exports on. Not saved.
        validation: The predictions for the validation rows. Not saved.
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
    calibration: Sequence[Any] = ()
    threshold: float | None = None
    quantiles: Sequence[Any] = ()
    spread: Callable[[], keras.Model] | None = None
    background: Mapping[str, np.ndarray] | None = None
    runners_up: Sequence[Predictor] = ()
    examples: Sequence[np.ndarray] = ()
    validation: Validation | None = None

    @property
    def results(self) -> SearchResults:
        objective = keras_tuner.Objective(f"val_{self.objective}", self.direction)
        return SearchResults(
            self.rows, objective, [p.export for p in (self.predictor, *self.runners_up)]
        )

    @functools.cached_property
    def served(self) -> Predictor:
        """The predictor that exports copy, which also gives a regressor's quantiles."""
        plain = self.predictor
        build = functools.partial(
            _quantiles.with_quantiles, plain.factory, self.spread, self.quantiles
        )
        return Predictor(plain.specs, build, plain.kernels) if self.quantiles else plain

    @functools.cached_property
    def embedder(self) -> Predictor:
        """The predictor that gives the input to the head of the best member that is a network."""
        ranked: list[Any] = [row.values for row in self.rows]
        places = [ranked.index(m.values) if m.values in ranked else 0 for m in self.members]
        preferred, predictor = np.argsort(places, kind="stable").tolist(), self.predictor
        return Predictor(
            predictor.specs, lambda: embedder(predictor.factory(), preferred), predictor.kernels
        )

    @functools.cached_property
    def on_hashes(self) -> Predictor:
        """The predictor that explanations use."""
        return _shapley.on_hashes(self.predictor)

    def to_bytes(self, model: keras.Model, estimator: str, arguments: Mapping[str, Any]) -> bytes:
        """Return the saved file's bytes. `model` is the predictor's model, on stock kernels."""
        given = {k: v for k, v in arguments.items() if not isinstance(self.arguments[k], Unset)}
        record = {
            "estimator": estimator,
            "arguments": _arguments.encode(given),
            "specs": self.predictor.specs.to_json(),
            "trials": [trial.to_json() for trial in self.rows],
            "members": [member.to_json() for member in self.members],
            **{name: getattr(self, name) for name in (*_PLAIN, *_LATER)},
        }
        spread = [self.predictor.kernels.run(self.spread)] if self.spread else []
        arrays = {"history": self.history, "background": self.background or {}}
        return saved_file.pack(record, [model, *spread], arrays)


_PLAIN = ("objective", "direction", "seed", "batch_size")
_LATER = ("calibration", "threshold", "quantiles")  # which format 1 lacks
_EXAMPLES = 32  # untuned; enough to meet most categories, and quick to check


def examples_of(dataset: Dataset) -> list[np.ndarray]:
    rows = dataset.folds[0].train
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).astype(int)]
    return list(dataset.source.take(rows, *inputs_of(dataset.specs)).values())


def predictor_of(
    graph: Graph,
    specs: Specs,
    members: Sequence[Member],
    kernels: KernelManager,
    calibration: Sequence[Any] = (),
) -> Predictor:
    return Predictor(
        specs, functools.partial(assemble, graph, specs, members, calibration), kernels
    )


def read_state(
    file: BinaryIO,
    name: Any,
    known: Mapping[str, Any],
    kernels: KernelManager,
    *,
    trusted: bool = False,
) -> tuple[str, FittedState]:
    """Read a saved file: the estimator's class name, and its state without the heads.

    `name` names the file in errors. A `trusted` file, as part of a pickle, may hold lambdas.
    """
    record, contents, arrays = saved_file.unpack(file, name)
    load, *spread = (
        functools.partial(saved_file.load_model, content, known, trusted=trusted)
        for content in contents
    )
    # Build the model now, so that `load` reports a missing class. The first use takes this model.
    built = [] if trusted else [kernels.run(load)]
    try:
        specs = Specs.from_json(record["specs"])
        return record["estimator"], FittedState(
            arguments=_arguments.decode(record["arguments"], known) | {"kernels": kernels.choice},
            heads=(),
            history=arrays["history"],
            background=arrays["background"],
            spread=next(iter(spread), None),
            predictor=Predictor(specs, lambda: built.pop() if built else load(), kernels),
            rows=[Trial.from_json(row) for row in record["trials"]],
            members=[Member.from_json(member) for member in record["members"]],
            **{key: record[key] for key in _LATER if key in record},
            **{key: record[key] for key in _PLAIN},
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{name} is damaged: its record cannot be read ({error!r}).") from error
