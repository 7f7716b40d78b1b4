"""The networks of `keras.applications`."""

from __future__ import annotations

from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained._base import IMAGENET_DEVIATION, PretrainedImageModel


class Application(PretrainedImageModel):
    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(name, folder)
        self._scales_itself = name.startswith("EfficientNet")
        self.scaling = (255.0, 0.0) if self._scales_itself else (2.0, -1.0)
        self.smallest = 71 if name == "Xception" else 32

    def build(self, shape: tuple[int | None, ...], weights: str | None = None) -> keras.Model:
        if keras.config.image_data_format() != "channels_last":
            raise ValueError(f"{self.name} needs Keras's image_data_format to be channels_last.")
        made = getattr(keras.applications, self.name)(False, weights, input_shape=shape)
        return keras.Model(made.input, made.output)  # rewrapped, so that its name is unique

    def untrained(self, x: KerasTensor, halvings: int) -> KerasTensor:
        """Apply a new network to images of any size. With no `halvings`, its stem has stride 1."""
        stems: list[keras.Layer] = []

        def adapted(layer: keras.Layer) -> keras.Layer:
            if isinstance(layer, layers.Rescaling | layers.Normalization | layers.ZeroPadding2D):
                return layers.Identity()
            config = layer.get_config()
            config |= {"padding": "same"} if "padding" in config else {}
            config |= {"momentum": 0.9} if "momentum" in config else {}
            if isinstance(layer, layers.Conv2D) and not stems:
                stems.append(layer)
                config["strides"] = 2 if halvings else 1
            return type(layer).from_config(config)

        stock = self.build((None, None, x.shape[-1]))
        made = keras.models.clone_model(stock, keras.Input(x.shape[1:]), adapted)
        return keras.Model(made.input, made.output)(x)

    def _read(self, say: Say) -> list[np.ndarray]:
        if self.folder is None:
            say(f"Taking {self.name}'s weights from Keras, which downloads them once")
            with self._downloading():
                model = self.build((None, None, 3), "imagenet")
        else:
            model = self.build((None, None, 3))
            model.load_weights(self._h5_file(self.folder))
        for layer in model.layers:
            # The published EfficientNets hold a deviation as their variance, for which Keras adds
            # a layer only when it downloads them.
            if self._scales_itself and isinstance(layer, layers.Normalization):
                layer.adapt_variance.assign(
                    layer.adapt_variance * IMAGENET_DEVIATION.astype("float32")
                )
        return model.get_weights()

    def _h5_file(self, folder: Path) -> Path:
        found = [folder] if folder.is_file() else sorted(folder.glob("*.h5"))
        found = [file for file in found if self.name.lower() in file.name.lower()] or found
        if len(found) != 1:
            raise FileNotFoundError(f"{len(found)} .h5 files could be meant")
        return found[0]
