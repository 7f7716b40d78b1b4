"""timm's ResNets, whose weights come from the Hugging Face hub."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained import _resnet
from fastak.blocks.pretrained._base import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    PretrainedImageModel,
    scaling_of,
)
from fastak.blocks.pretrained._hub import WEIGHTS
from fastak.blocks.pretrained._state_dict import Counted

ARCHITECTURES = ("resnet18", "resnet34", "resnet50")  # as timm's config.json names them
PINNED = {  # each repository's revision and megabytes
    "timm/resnet18.a1_in1k": ("491b427b45c94c7fb0e78b5474cc919aff584bbf", 47),
    "timm/resnet50.a1_in1k": ("767268603ca0cb0bfe326fa87277f19c419566ef", 102),
}


class TimmResNet(PretrainedImageModel):
    """One of `ARCHITECTURES`, by default as Wightman, Touvron and Jégou trained it."""

    def __init__(self, name: str, folder: Path | None, repository: str | None = None) -> None:
        super().__init__(name, folder)
        self.repository = repository or f"timm/{name}.a1_in1k"
        if folder is None:
            self.revision, self.megabytes = PINNED.get(self.repository, (None, None))

    @staticmethod
    def architecture_in(folder: Path) -> str:
        """Infer the architecture from the header of the weights, where there is no config.json."""
        if not (file := folder if folder.is_file() else folder / WEIGHTS).is_file():
            raise ValueError(f"it has no {WEIGHTS}")
        with open(file, "rb") as opened:
            header = opened.read(1 << 17)
        if b"layer1.0.conv3.weight" in header:
            return "resnet50"
        return "resnet34" if b"layer1.2.conv1.weight" in header else "resnet18"

    @functools.cached_property
    def scaling(self) -> tuple[Any, Any]:  # type: ignore[override]
        config = {} if self.revision else self.settings()
        own = config.get("pretrained_cfg", config)  # older files have it at the top
        return scaling_of(own.get("mean", IMAGENET_MEAN), own.get("std", IMAGENET_DEVIATION))

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        return _resnet.timm_resnet(int(self.name.removeprefix("resnet")), shape)

    def _read(self, say: Say) -> list[np.ndarray]:
        state, model = Counted(self._state(say)), self.build((None, None, 3))
        weights = _resnet.timm_weights(model, state)
        model.set_weights(weights)  # also checks their shapes
        state.check_used(spare=r"^fc\.|num_batches_tracked$")
        return weights
