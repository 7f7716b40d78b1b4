"""Metadata that blocks attach to a symbolic tensor. A layer's output does not inherit it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from keras import KerasTensor


@dataclass
class TensorInfo:
    """Notes on one tensor, for the blocks that take it.

    Attributes:
        column: The name of the source's column, if it is an input of the model.
        origin: The `StructuredInput` that it was made from.
        pixels: The `Pixels` that it holds, unchanged except for scaling.
        tokens: The size of the vocabulary, if it holds word ids.
        any_lookback: It holds windows whose length may be searched.
    """

    column: str = ""
    origin: Any = None
    pixels: Any = None
    tokens: int = 0
    any_lookback: bool = False


def info_of(x: KerasTensor) -> TensorInfo:
    return vars(x).setdefault("_fastak_info", TensorInfo())
