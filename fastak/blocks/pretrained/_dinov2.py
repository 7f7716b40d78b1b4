"""DINOv2 (Oquab et al., 2023), a vision transformer that was trained without labels."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained._base import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    ModelStats,
    PretrainedImageModel,
    assign_by_name,
    check_shapes,
    scaling_of,
)
from fastak.blocks.pretrained._state_dict import Blocks, Counted, as_float32, norm
from fastak.layers import VisionTransformer

SMALL = "facebook/dinov2-small"
SMALL_REVISION, _SMALL_MEGABYTES = "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88
_SMALL_SIZES = (384, 12, 6, 1536, 1e-6, 14)
_SHARPNESS = -0.75  # of PyTorch's cubic interpolation


class Dinov2(PretrainedImageModel):
    """A checkpoint as `transformers` writes it. Its name is a repository's or a folder's."""

    resolutions, enlarges_to = (224, 168, 112), 168

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(name, folder)
        if name == SMALL and folder is None:
            self.revision, self.megabytes = SMALL_REVISION, _SMALL_MEGABYTES

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.sizes[-1]

    @functools.cached_property
    def sizes(self) -> tuple[Any, ...]:
        """`VisionTransformer`'s arguments before `grid`. Raises `ValueError` for another kind."""
        if self.revision:
            return _SMALL_SIZES
        config = self.settings()
        if config.get("use_swiglu_ffn") or config.get("hidden_act", "gelu") != "gelu":
            raise ValueError("its dense layers are not the ones with GELU that fastak reads")
        width, depth, heads = (
            config[name] for name in ("hidden_size", "num_hidden_layers", "num_attention_heads")
        )
        hidden = int(width * config["mlp_ratio"])
        return width, depth, heads, hidden, config["layer_norm_eps"], config["patch_size"]

    @functools.cached_property
    def scaling(self) -> tuple[Any, Any]:  # type: ignore[override]
        own = {} if self.revision else self.settings("preprocessor_config.json")
        white = 255 * (own.get("rescale_factor", 1 / 255) if own.get("do_rescale", True) else 1)
        if not own.get("do_normalize", True):
            return scaling_of(0, 1, white)
        mean, deviation = own.get("image_mean"), own.get("image_std")
        return scaling_of(
            IMAGENET_MEAN if mean is None else mean, deviation or IMAGENET_DEVIATION, white
        )

    def build(self, shape: tuple[int | None, ...]) -> keras.Model:
        images, grid = keras.Input(shape), [(n or 0) // self.stride for n in shape[:2]]
        return keras.Model(images, self._layer(grid)(images))

    def stats(self, shape: tuple[int, ...]) -> ModelStats:
        (layer := self._layer([n // self.stride for n in shape[:2]])).trainable = False
        parameters = sum(map(math.prod, layer.shapes.values()))
        return ModelStats((*layer.grid, 2 * layer.width), parameters, layer.row_flops)

    def load_into(self, model: keras.Model) -> keras.Model:
        weights = self.fetch()
        token, patches = weights["positions"][:1], weights["positions"][1:]
        side = math.isqrt(len(patches))
        down, across = (_cubic(side, n) for n in model.layers[-1].grid)
        resized = across @ np.tensordot(down, patches.reshape(side, side, -1), 1)
        positions = np.vstack([token, *resized], dtype="float32")
        return assign_by_name(model, weights | {"positions": positions})

    def _layer(self, grid: list[int]) -> VisionTransformer:
        width, depth, heads, hidden, epsilon, patch = self.sizes
        return VisionTransformer(width, depth, heads, hidden, epsilon, patch, grid)

    def _read(self, say: Say) -> dict[str, np.ndarray]:
        state = Counted({name.removeprefix("dinov2."): x for name, x in self._state(say).items()})
        blocks, patches = Blocks(state, "encoder.layer.{}.", self.sizes[1]), "patch_embeddings"
        kernel, bias = (state[f"embeddings.{patches}.projection.{n}"] for n in ("weight", "bias"))
        (positions,), (token,) = (
            state[f"embeddings.{name}"] for name in ("position_embeddings", "cls_token")
        )
        projections = (f"attention.attention.{part}" for part in ("query", "key", "value"))
        weights = {
            "patches": kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
            "positions": np.vstack([positions[:1] + token, positions[1:] + bias]),
            "norm": norm(state, "layernorm"),
            **blocks.dense("attention", *projections),
            **blocks.dense("mixing", "attention.output.dense"),
            **blocks.dense("widening", "mlp.fc1"),
            **blocks.dense("narrowing", "mlp.fc2"),
            "mixing_norm": blocks.norm("norm1"),
            "narrowing_norm": blocks.norm("norm2"),
            "mixing_scale": blocks.stacked("layer_scale1.lambda1"),
            "narrowing_scale": blocks.stacked("layer_scale2.lambda1"),
        }
        check_shapes(weights, self._layer([math.isqrt(len(positions) - 1)] * 2).shapes)
        state.check_used(spare=r"^(?!embeddings\.|encoder\.)|mask_token$")  # only for training
        return as_float32(weights)


def _cubic(source: int, target: int) -> np.ndarray:
    """Return the (target, source) matrix of cubic interpolation, with the edges repeated."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), _SHARPNESS
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return (shares[..., None] * (taps.clip(0, source - 1)[..., None] == np.arange(source))).sum(1)
