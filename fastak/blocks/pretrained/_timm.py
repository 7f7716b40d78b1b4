"""timm's ResNets, whose weights come from the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained import _resnet
from fastak.blocks.pretrained._base import IMAGENET_DEVIATION, IMAGENET_MEAN, PretrainedImageModel
from fastak.blocks.pretrained._hub import WEIGHTS

_MEGABYTES = {18: 47, 50: 102}
_REVISIONS = {
    18: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    50: "767268603ca0cb0bfe326fa87277f19c419566ef",
}


class TimmResNet(PretrainedImageModel):
    scaling = ((1 / IMAGENET_DEVIATION).tolist(), (-IMAGENET_MEAN / IMAGENET_DEVIATION).tolist())

    @staticmethod
    def depths(folder: Path | None) -> list[int]:
        """The depths that there are weights for. A folder's file tells its own by its header."""
        file = folder and (folder if folder.is_file() else folder / WEIGHTS)
        if file is None:
            return list(_MEGABYTES)
        if not file.is_file():
            raise ValueError(f"pretrained names {folder}, which has no {WEIGHTS}.")
        with open(file, "rb") as opened:
            return [50 if b"layer1.0.conv3.weight" in opened.read(1 << 17) else 18]

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        return _resnet.timm_resnet(self._depth, shape)

    @property
    def _depth(self) -> int:
        return int(self.name.removeprefix("resnet"))

    def _read(self, say: Say) -> list[np.ndarray]:
        from safetensors.numpy import load_file

        place = self.folder or self._download(say)
        state = load_file(place if place.is_file() else place / WEIGHTS)
        model = self.build((None, None, 3))
        weights = _resnet.timm_weights(model, state)
        model.set_weights(weights)  # which checks their shapes
        return weights

    def _download(self, say: Say) -> Path:
        pinned = _REVISIONS[self._depth], _MEGABYTES[self._depth]
        return self._from_hub(f"timm/{self.name}.a1_in1k", WEIGHTS, *pinned, say)
