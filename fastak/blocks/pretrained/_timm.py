"""timm's ResNets, whose weights come from the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained import _resnet
from fastak.blocks.pretrained._base import PretrainedImageModel
from fastak.blocks.pretrained._hub import WEIGHTS

ARCHITECTURES = ("resnet18", "resnet34", "resnet50")  # as timm's config.json names them
_PINNED = {  # each one's revision and megabytes
    "timm/resnet18.a1_in1k": ("491b427b45c94c7fb0e78b5474cc919aff584bbf", 47),
    "timm/resnet50.a1_in1k": ("767268603ca0cb0bfe326fa87277f19c419566ef", 102),
}


class TimmResNet(PretrainedImageModel):
    """One of `ARCHITECTURES`, by default as Wightman, Touvron and Jégou trained it."""

    def __init__(self, name: str, folder: Path | None, repository: str | None = None) -> None:
        super().__init__(name, folder)
        self.repository = repository or f"timm/{name}.a1_in1k"
        self.revision, self.megabytes = _PINNED.get(self.repository, (None, None))

    @staticmethod
    def architecture_in(folder: Path) -> str:
        """That of a file without a config.json, told by its header."""
        if not (file := folder if folder.is_file() else folder / WEIGHTS).is_file():
            raise ValueError(f"it has no {WEIGHTS}")
        with open(file, "rb") as opened:
            return "resnet50" if b"layer1.0.conv3.weight" in opened.read(1 << 17) else "resnet18"

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        return _resnet.timm_resnet(int(self.name.removeprefix("resnet")), shape)

    def _read(self, say: Say) -> list[np.ndarray]:
        state, model = self._state(say), self.build((None, None, 3))
        weights = _resnet.timm_weights(model, state)
        model.set_weights(weights)  # which checks their shapes
        return weights
