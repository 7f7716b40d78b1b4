"""Chronos-2 (Ansari et al., 2025): a transformer that forecasts series which it has never seen."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import register
from fastak.layers._series._scaling import arcsinh
from fastak.layers._series._windows import (
    as_series,
    as_windows,
    constant,
    filled,
    known,
    mean,
    ratio,
    total,
)
from fastak.layers._transformer import Block, PretrainedTransformer, attend, heads_of

_ROTATION_BASE, _FLAT_SCALE = 10_000.0, 1e-5  # as in the model's training
_TELLING = 3.0  # untuned; standard errors between the targets where a column is set and blank


@register
class Chronos(PretrainedTransformer):
    """Forecasts of shape (rows, steps ahead, targets, outputs), from a dict of windows.

    The dict has the `targets`, and may have covariates: `past_numbers` over the same steps, and
    `known_numbers` over the steps ahead too. `past_hashes` and `known_hashes` are categories. Time
    is read in patches, and the targets and covariates of a row attend to each other.

    Args:
        span: The number of steps by which the pretrained encoding of time is scaled.
        readout: The matrix from the model's quantiles, in rising order, to the outputs.
        blanks: A blank category is one like any other, and not a gap. A blank in a known column of
            numbers is 0 if that column marks events.
    """

    def __init__(
        self,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        epsilon: float,
        patch: int,
        span: int,
        ahead: Sequence[int],
        readout: Sequence[Sequence[float]],
        blanks: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(width, depth, heads, hidden, epsilon, **kwargs)
        self.patch, self.span, self.blanks = patch, span, blanks
        self.ahead, self.readout = tuple(ahead), tuple(map(tuple, readout))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        depth, width, hidden = self.depth, self.width, self.hidden
        shapes: dict[str, tuple[int, ...]] = {"separator": (width,), "norm": (width,)}
        ends = {"entry": (3 * self.patch, width), "exit": (width, len(self.readout) * self.patch)}
        for end, (first, last) in ends.items():
            sizes = {"inner": (first, hidden), "outer": (hidden, last), "skip": (first, last)}
            for name, size in sizes.items():
                shapes |= {f"{end}_{name}_kernel": size, f"{end}_{name}_bias": size[1:]}
        for name in ("attention_time", "attention_group"):
            shapes |= {name: (depth, width, 3 * width), f"{name}_norm": (depth, width)}
        shapes |= dict.fromkeys(("mixing_time", "mixing_group"), (depth, width, width))
        shapes |= {"widening": (depth, width, hidden), "narrowing": (depth, hidden, width)}
        return shapes | {"widening_norm": (depth, width)}

    def flops_of(self, steps: int, channels: int) -> float:
        """Estimate the flops of one row of `steps` steps and `channels` targets and covariates."""
        tokens = channels * (math.ceil(steps / self.patch) + 1 + self._patches_ahead)
        squares = 8 if channels > 1 else 6
        return 2.0 * self.depth * tokens * self.width * (squares * self.width + 2 * self.hidden)

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        rows, _, targets = inputs["targets"].shape
        return keras.KerasTensor((rows, len(self.ahead), targets, len(self.readout[0])), "float32")

    def call(self, inputs: Mapping[str, Any]) -> Any:
        (_, steps, targets), patch = inputs["targets"].shape, self.patch
        channels = self._channels(inputs)
        series, count = as_series(channels), channels.shape[-1]
        centre = filled(mean(series[:, :steps]))
        scale = ops.sqrt(filled(mean(ops.square(series[:, :steps] - centre)), 1.0))
        scale = ops.where(scale > 0, scale, _FLAT_SCALE)
        scaled = ops.pad(series - centre, ((0, 0), (-steps % patch, 0)), constant_values=np.nan)
        present, past = known(scaled), math.ceil(steps / patch)
        times = np.arange(-past * patch, self._patches_ahead * patch) / self.span
        parts = ops.zeros_like(present) + constant(times), arcsinh(filled(scaled) / scale), present
        x = self._end(ops.concatenate([ops.reshape(p, (-1, patch)) for p in parts], 1), "entry")

        x = ops.reshape(x, (-1, len(times) // patch, self.width))
        separator = ops.zeros_like(x[:, :1]) + self.separator
        x = ops.concatenate([x[:, :past], separator, x[:, past:]], axis=1)
        seen = ops.max(ops.reshape(present[:, : past * patch], (-1, past, patch)), axis=2)
        seen = ops.pad(seen, ((0, 0), (0, x.shape[1] - past)), constant_values=1.0)
        x = self._encode(x, (seen - 1) * 1e9, count)

        x = ops.reshape(x[:, past + 1 :], (-1, self.width))
        x = self._end(self._normalise(x, ops.convert_to_tensor(self.norm)), "exit")
        x = ops.swapaxes(ops.reshape(x, (-1, len(self.readout), patch)), 1, 2)
        x = ops.reshape(x, (-1, self._patches_ahead * patch, len(self.readout)))
        x = ops.sort(x[:, self.ahead[0] - 1 : self.ahead[-1]], axis=-1)
        x = ops.matmul((ops.exp(x) - ops.exp(-x)) / 2, constant(self.readout))
        x = x * scale[..., None] + centre[..., None]
        return ops.swapaxes(ops.reshape(x, (-1, count, *x.shape[1:]))[:, :targets], 1, 2)

    @property
    def _patches_ahead(self) -> int:
        return math.ceil(self.ahead[-1] / self.patch)

    def _channels(self, inputs: Mapping[str, Any]) -> Any:
        """Join the targets and the covariates, over the window and whole patches ahead."""
        steps, found = inputs["targets"].shape[1], []
        for name in ("targets", *sorted(inputs.keys() - {"targets"})):
            x = inputs[name]
            x = _mean_targets(x, inputs["targets"], self.blanks) if "hashes" in name else x
            x = _events(x, inputs["targets"]) if self.blanks and name == "known_numbers" else x
            skipped = ((0, 0), (0, self.ahead[0] - 1), (0, 0))
            before = ops.pad(x[:, :steps], skipped, constant_values=np.nan)
            x = ops.concatenate([before, x[:, steps:]], axis=1) if x.shape[1] > steps else before
            rest = steps + self._patches_ahead * self.patch - x.shape[1]
            found.append(ops.pad(x, ((0, 0), (0, rest), (0, 0)), constant_values=np.nan))
        return ops.concatenate(found, axis=-1)

    def _encode(self, x: Any, bias: Any, channels: int) -> Any:
        """Run the blocks on (rows * channels, tokens, width). `bias` masks all-gap tokens."""
        tokens, width, half = x.shape[1], self.width, self.width // self.heads // 2
        angles = np.arange(tokens)[:, None] * _ROTATION_BASE ** (-np.arange(half) / half)
        cosine, sine = constant(np.cos(angles)), constant(np.sin(angles))

        def rotated(x: Any) -> Any:
            a, b = x[..., :half], x[..., half:]
            return ops.concatenate([a * cosine - b * sine, b * cosine + a * sine], axis=-1)

        def swapped(x: Any, outer: int, inner: int) -> Any:
            size = x.shape[-1]
            return ops.reshape(
                ops.swapaxes(ops.reshape(x, (-1, outer, inner, size)), 1, 2), (-1, size)
            )

        across = ops.reshape(swapped(bias[..., None], channels, tokens), (-1, 1, 1, channels))

        def block(x: Any, own: Block) -> Any:
            y = ops.matmul(self._normalise(x, own["attention_time_norm"]), own["attention_time"])
            query, key, value = heads_of(y, tokens, self.heads)
            y = attend(rotated(query), rotated(key), value, bias[:, None, None])
            x = x + ops.matmul(y, own["mixing_time"])
            y = self._normalise(x, own["attention_group_norm"])
            if channels == 1:  # a lone channel attends only to itself, so needs only its value
                y = ops.matmul(y, own["attention_group"][:, 2 * width :])
            else:
                y = ops.matmul(swapped(y, channels, tokens), own["attention_group"])
                query, key, value = heads_of(y, channels, self.heads)
                y = swapped(attend(query, key, value, across), tokens, channels)
            x = x + ops.matmul(y, own["mixing_group"])
            y = ops.matmul(self._normalise(x, own["widening_norm"]), own["widening"])
            return x + ops.matmul(ops.relu(y), own["narrowing"])

        x = self._through_blocks(block, ops.reshape(x, (-1, width)))
        return ops.reshape(x, (-1, tokens, width))

    def _end(self, x: Any, end: str) -> Any:
        def dense(x: Any, name: str) -> Any:
            kernel, bias = (getattr(self, f"{end}_{name}_{part}") for part in ("kernel", "bias"))
            return ops.matmul(x, kernel) + bias

        return dense(ops.relu(dense(x, "inner")), "outer") + dense(x, "skip")

    def _normalise(self, x: Any, norm: Any) -> Any:
        return x * ops.rsqrt(ops.mean(x * x, axis=1, keepdims=True) + self.epsilon) * norm


@framework.integer_arithmetic
def _mean_targets(hashes: Any, targets: Any, blanks: bool) -> Any:
    """Encode each category as the first target's mean over the window's steps that have it."""
    categories, values = as_series(hashes), targets[..., 0]
    values = ops.reshape(ops.tile(values, (1, hashes.shape[-1])), (-1, 1, values.shape[1]))
    same = ops.cast(
        ops.equal(categories[..., None], categories[:, None, : values.shape[2]]), "float32"
    )
    found = ratio(total(same * filled(values)), total(same * known(values)))[..., 0]
    counts = categories > 0
    counts = counts | _have_rows(values[:, 0], hashes.shape[1]) if blanks else counts
    found = ops.where(counts, found, np.nan)
    return ops.swapaxes(ops.reshape(found, (-1, hashes.shape[-1], hashes.shape[1])), 1, 2)


def _events(numbers: Any, targets: Any) -> Any:
    """Fill a mostly blank column's blanks with 0, if the first target differs where it is set."""
    series, (_, steps, _), columns = as_series(numbers), targets.shape, numbers.shape[-1]
    values = ops.reshape(ops.tile(targets[..., 0], (1, columns)), (-1, steps))
    given = known(series[:, :steps]) * known(values)
    # A column that begins late is blank before that for another reason.
    blank = (known(values) - given) * ops.minimum(ops.cumsum(given, axis=1), 1.0)
    difference = filled(mean(values, given) - mean(values, blank))
    variance = filled(mean(ops.square(values - mean(values))))
    few, many = total(given), total(blank)
    tells = ops.square(difference) * few * many > _TELLING**2 * variance * (few + many)
    fills = tells & (many > few) & _have_rows(values, numbers.shape[1])
    return as_windows(ops.where(fills, filled(series), series), columns)


def _have_rows(values: Any, steps: int) -> Any:
    """Mark the window's steps that have a target, unlike its padding, and all the steps ahead."""
    return ops.pad(known(values), ((0, 0), (0, steps - values.shape[1])), constant_values=1.0) > 0
