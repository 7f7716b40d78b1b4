"""Checkpoints of Chronos-2, as the `chronos-forecasting` package writes them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak.blocks.core._dependencies import Say
from fastak.blocks.pretrained._base import PretrainedModel, assign_by_name, check_shapes
from fastak.blocks.pretrained._state_dict import Blocks, Counted, as_float32
from fastak.layers import Chronos

CHRONOS = "amazon/chronos-2"
REVISION, _MEGABYTES = "915ec4364a8c2ad819c5cbfaf17fb092943969b0", 478
_SIZES = (768, 12, 12, 3072, 1e-6, 16, 8192)
_LEVELS = (0.01, *(n / 20 for n in range(1, 20)), 0.99)
MAX_HORIZON = 1024  # the longest horizon that Chronos-2 was trained for


class ChronosCheckpoint(PretrainedModel):
    """A pretrained forecaster. Its name is a repository's or a folder's."""

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(name, folder)
        if name == CHRONOS and folder is None:
            self.revision, self.megabytes = REVISION, _MEGABYTES

    def layer(self, ahead: Sequence[int], quantiles: Sequence[float], *, mean: bool) -> Chronos:
        """Create a layer without weights, which outputs the point forecast and `quantiles`."""
        (width, depth, heads, hidden, epsilon, patch, span), levels = self._layout
        readout = np.transpose([_shares(level, levels) for level in (0.5, *quantiles)])
        if mean:  # the area under the quantile function
            readout[:, 0] = np.diff([0, *np.convolve(levels, [0.5, 0.5], "valid"), 1])
        return Chronos(
            width, depth, heads, hidden, epsilon, patch, span, ahead, readout.tolist(), blanks=True
        )

    def load_into(self, model: keras.Model) -> keras.Model:
        return assign_by_name(model, self.fetch())

    @functools.cached_property
    def _layout(self) -> tuple[tuple[Any, ...], Sequence[float]]:
        """The layer's size arguments, and the quantile levels that the checkpoint predicts."""
        if self.revision:
            return _SIZES, _LEVELS
        config = self.settings()
        own, patch = config["chronos_config"], config["chronos_config"]["input_patch_size"]
        usual = own["use_arcsinh"], own["use_reg_token"], own["input_patch_stride"] == patch
        if not all(usual) or config["dense_act_fn"] != "relu" or config["rope_theta"] != 1e4:
            raise ValueError(f"its settings are not those of {CHRONOS}")
        sizes = (config[n] for n in ("d_model", "num_layers", "num_heads", "d_ff"))
        span = own.get("time_encoding_scale", own["context_length"])
        return (*sizes, config["layer_norm_epsilon"], patch, span), own["quantiles"]

    def _read(self, say: Say) -> dict[str, np.ndarray]:
        state, layer = Counted(self._state(say)), self.layer([1], [], mean=False)
        blocks = Blocks(state, "encoder.block.{}.layer.", layer.depth)
        weights = {
            "separator": state["shared.weight"][1],
            "norm": state["encoder.final_layer_norm.weight"],
            "widening": blocks.stacked("2.mlp.wi.weight"),
            "narrowing": blocks.stacked("2.mlp.wo.weight"),
            "widening_norm": blocks.stacked("2.layer_norm.weight"),
        }
        for number, name in enumerate(("time", "group")):
            *projections, mixing = (f"{number}.self_attention.{part}.weight" for part in "qkvo")
            weights[f"attention_{name}"] = blocks.stacked(*projections)
            weights[f"attention_{name}_norm"] = blocks.stacked(f"{number}.layer_norm.weight")
            weights[f"mixing_{name}"] = blocks.stacked(mixing)
        for end, side in (("entry", "input"), ("exit", "output")):
            for name, part in (("inner", "hidden"), ("outer", "output"), ("skip", "residual")):
                source = f"{side}_patch_embedding.{part}_layer"
                weights[f"{end}_{name}_kernel"] = state[f"{source}.weight"].T
                weights[f"{end}_{name}_bias"] = state[f"{source}.bias"]
        check_shapes(weights, layer.shapes)
        state.check_used(spare="embed_tokens")  # another name for "shared"
        return as_float32(weights)


def _shares(level: float, levels: Sequence[float]) -> np.ndarray:
    """Return weights that interpolate quantile `level` from `levels`, with exponential tails."""
    each = np.eye(len(levels))
    if levels[0] <= level <= levels[-1] or len(levels) == 1:
        return np.array([np.interp(level, levels, own) for own in each])
    last, inner, end = (0, 1, 0) if level < levels[0] else (-1, -2, 1)
    wanted, outer, before = np.log(np.abs(np.array([level, levels[last], levels[inner]]) - end))
    return each[last] + (each[last] - each[inner]) * (wanted - outer) / (outer - before)
