"""timm's ResNets, whose weights come from the Hugging Face hub."""

from __future__ import annotations

import warnings
from pathlib import Path

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained import _resnet
from fastak.blocks.pretrained._base import IMAGENET_DEVIATION, IMAGENET_MEAN, PretrainedImageModel

_HUB_FILE = "model.safetensors"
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
        file = folder and (folder if folder.is_file() else folder / _HUB_FILE)
        if file is None:
            return list(_MEGABYTES)
        if not file.is_file():
            raise ValueError(f"pretrained names {folder}, which has no {_HUB_FILE}.")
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
        state = load_file(place if place.is_file() else place / _HUB_FILE)
        model = self.build((None, None, 3))
        weights = _resnet.timm_weights(model, state)
        model.set_weights(weights)  # which checks their shapes
        return weights

    def _download(self, say: Say) -> Path:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's, in a notebook
            from huggingface_hub import file_download  # noqa: F401
        import huggingface_hub as hub

        repository, revision = f"timm/{self.name}.a1_in1k", _REVISIONS[self._depth]
        file = {"repo_id": repository, "filename": _HUB_FILE, "revision": revision}
        if isinstance(cached := hub.try_to_load_from_cache(**file), str):
            return Path(cached)
        # Without `token=False` the client looks for one, which in Colab opens a dialog.
        try:
            # Offline this fails at once, where the download would retry for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(**file), token=False, timeout=10)
        except hub.errors.HfHubHTTPError as error:
            if error.response.status_code != 429 and error.response.status_code < 500:
                raise
        say(
            f"Downloading {repository} ({_MEGABYTES[self._depth]} MB) from the Hugging Face hub; "
            "pretrained=False does without"
        )
        return Path(hub.hf_hub_download(**file, token=False))
