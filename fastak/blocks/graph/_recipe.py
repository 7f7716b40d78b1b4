"""The part of a candidate that is not its network: how it is trained."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak import _checks
from fastak.backend import framework
from fastak.blocks.core._block import choose, extremes
from fastak.blocks.core._context import build_context
from fastak.blocks.graph._muon import ConvolutionMuon

# These can change without a new compilation.
TRACED_HYPERPARAMETERS = ("learning_rate", "weight_decay")

_ADAPTIVE = ("muon", "adam", "adamw", "nadam", "adamax", "lamb")
# These optimisers are element-wise or aware of stacks, so instances do not affect each other.
_STACKABLE = ("muon", "adam", "adamw", "nadam", "adamax", "sgd", "rmsprop", "adagrad", "lion")
# The best weight decay grows as the data shrinks (Wang and Aitchison, 2024). A searched decay is
# meant for `_DECAY_ROWS` rows or more. On 1,500 rows of three tables, 40 times as much did well and
# 160 did not. On under 1,000 rows a run has too few steps to overfit by much, so the factor falls
# again.
_DECAY_ROWS, _MAX_DECAY_FACTOR, _MIN_DECAY_ROWS = 40_000, 32, 1000


@dataclass(frozen=True)
class Recipe:
    """How a candidate is trained by gradients.

    Attributes:
        learning_rate: The schedule's peak. A searched rate is meant for batches of 128.
        weight_decay: Decoupled, as in AdamW. It is meant for large data.
        pinned: The user chose the rate, so neither rate nor decay is scaled to the data.
    """

    optimizer: str | keras.Optimizer
    learning_rate: float
    weight_decay: float
    pinned: bool = True

    @property
    def can_stack(self) -> bool:
        return isinstance(self.optimizer, str) and self.optimizer.lower() in _STACKABLE

    def with_values(self, values: Mapping[str, Any]) -> Recipe:
        """Return the recipe of a trial that differs only in `TRACED_HYPERPARAMETERS`."""
        return replace(self, **{n: values[n] for n in TRACED_HYPERPARAMETERS if n in values})

    def scaled(self, batch_size: int, rows: int) -> Recipe:
        """Scale the learning rate to `batch_size`, and the weight decay to the number of `rows`."""
        if self.pinned:
            return self
        factor = min(max(batch_size / 128, 1 / 4), 4) ** 0.5
        most = _MAX_DECAY_FACTOR * min(rows / _MIN_DECAY_ROWS, 1) ** 2
        stronger = max(min(_DECAY_ROWS / rows, most), 1)
        is_adaptive = str(self.optimizer).lower() in _ADAPTIVE  # the others have larger rates
        decay = self.weight_decay * (stronger if is_adaptive else 1)
        return replace(self, learning_rate=self.learning_rate * factor, weight_decay=decay)

    def make_optimizer(self) -> keras.Optimizer:
        if not isinstance(self.optimizer, str):
            return type(self.optimizer).from_config(self.optimizer.get_config())
        name = self.optimizer.lower()
        # A short memory for the second moment suits short runs. The trainer does the decay.
        config: dict[str, Any] = {"beta_2": 0.99} if name in _ADAPTIVE else {}
        if name in ("muon", "adam", "adamw"):
            return (ConvolutionMuon if name == "muon" else framework.Adam)(**config)
        config |= {"momentum": 0.9, "nesterov": True} if name == "sgd" else {}
        return keras.optimizers.get({"class_name": name, "config": config})


@dataclass(frozen=True)
class RecipeSpace:
    """The user's `optimizer` and `learning_rate`; None means searched."""

    optimizer: Any = None
    learning_rate: Any = None

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if isinstance(given, HyperParameter):
                for value in extremes(given):
                    RecipeSpace(**{name: value})
        if not isinstance(self.learning_rate, HyperParameter):
            _checks.between("learning_rate", self.learning_rate, 0)
        if isinstance(self.optimizer, str):
            kinds = vars(keras.optimizers).items()
            names = [n.lower() for n, k in kinds if isinstance(k, type) and "Optimizer" not in n]
            _checks.one_of("optimizer", self.optimizer.lower(), names)
        elif not isinstance(self.optimizer, HyperParameter | None):
            if not isinstance(self.optimizer, keras.Optimizer):
                raise TypeError(
                    f"optimizer must be a name or a Keras optimizer, but is {self.optimizer!r}."
                )
            if not isinstance(self.optimizer.get_config().get("learning_rate"), float):
                raise ValueError(
                    "The optimizer's learning rate must be a number: each run has a schedule of "
                    "its own, which fits its share of the budget."
                )

    def build(self, hp: HyperParameters) -> Recipe:
        with build_context() as context:
            images = context.convolves and not context.tuned
        names = ["muon", "adam"] if images else ["adam", "nadam"]
        optimizer = choose(hp, "optimizer", self.optimizer, names)
        if not isinstance(optimizer, str):
            own = [float(optimizer.learning_rate)]
            return Recipe(optimizer, choose(hp, "learning_rate", self.learning_rate, own), 0.0)
        # Untuned: the rates, their scale for each optimiser, and the decays.
        scale = {"sgd": 10, "adagrad": 10, "ftrl": 10, "adadelta": 250, "lion": 0.1}
        rates = [scale.get(optimizer.lower(), 1) * r for r in (4e-3, 1e-3, 2e-3, 8e-3, 16e-3)]
        faster = dict.fromkeys(("medium", "large", "huge")[not images :], rates[3])
        rate = choose(hp, "learning_rate", self.learning_rate, rates, **faster)
        decay = choose(hp, "weight_decay", None, [0.05, 0.0, 0.2])
        return Recipe(optimizer, rate, decay, pinned=self.learning_rate is not None)
