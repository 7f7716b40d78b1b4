"""The part of a model that is expensive to run and never changes, which candidates leave out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
from keras import KerasTensor

from fastak.backend import keras_internals
from fastak.blocks.core._tensor_info import info_of


@dataclass(frozen=True)
class FrozenBackbone:
    """A pretrained network whose output candidates take as an input. The final model has it once.

    Attributes:
        name: The name of its output's column. Backbones of the same name give the same output.
        placeholder: The candidate's input that stands for the backbone's output.
        raw: The model input that the backbone reads, from `column`. `others` are further inputs.
        apply: Builds the backbone on tensors like `raws`, with new layers and pretrained weights.
        flops: Operations for one row.
        unit: What the progress line calls its rows.
        is_zero_shot: Nothing is fitted on its output, so only the rows that are scored need it.
    """

    name: str
    placeholder: KerasTensor
    raw: KerasTensor
    apply: Callable[..., KerasTensor]
    flops: float
    parameters: int
    unit: str = "images"
    others: Sequence[KerasTensor] = ()
    is_zero_shot: bool = False

    @property
    def raws(self) -> list[KerasTensor]:
        return [self.raw, *self.others]

    @property
    def columns(self) -> list[str]:
        return [info_of(raw).column for raw in self.raws]

    @property
    def column(self) -> str:
        return info_of(self.raw).column


def inputs_behind(tensors: Sequence[KerasTensor]) -> list[KerasTensor]:
    """Return the `keras.Input`s that `tensors` depend on."""
    calls = keras_internals.calls_behind(tensors)
    return [c.output_tensors[0] for c in calls if isinstance(c.operation, keras.layers.InputLayer)]
