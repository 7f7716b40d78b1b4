"""Boosted trees over lags, the calendar and covariates, shared by all series."""

from __future__ import annotations

from keras_tuner import HyperParameters

from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._dependencies import LightGBM
from fastak.blocks.series._statistical import MEMORY, with_bands
from fastak.blocks.series._tensors import Forecast, SeriesTensors
from fastak.layers import LagFeatures, Statistical, StepForest, WindowScale


def trees(hp: HyperParameters, history: SeriesTensors, *, absolute: bool) -> Forecast:
    """Build trees that minimise the absolute error if `absolute`, and otherwise squared error."""
    spec, windows = history.spec, history.windows
    with build_context() as context:
        context.require(LightGBM)
        (target,) = context.targets
    # Counts are noisy round a steady level, and most other series wander from their last values.
    spans = sorted({min(n, spec.steps) for n in (history.season, 4 * history.season, spec.steps)})
    spans = spans[::-1] if target.counts else spans
    span = choose(hp, "span", None, spans, randomised=spans[len(spans) // 2])
    cycles, days = spec.cycles, spec.format.clock.days or 0.0
    layer = LagFeatures(spec.ahead.tolist(), spec.seasons_left, span, target.counts, cycles, days)

    window = WindowScale("window")(windows)
    inputs = {"windows": windows, **{name: window[name] for name in ("centre", "scale", "level")}}
    inputs |= {"time": history.raw["origin_time"]} if cycles else {}
    inputs |= history.effects | ({"holidays": history.raw["holidays"]} if spec.holidays else {})
    inputs |= {"last_year": history.last_year(window["centre"])} if spec.has_year else {}
    for role in ("known", "past", "static"):
        inputs |= {role: table.one_hot()} if (table := history.table(role)) else {}
    if choose(hp, "corrects", None, [not target.counts, target.counts]):
        smoothing = Statistical(spec.ahead.tolist(), "both", spec.seasons_left, MEMORY)
        inputs["guess"] = smoothing([windows, window["centre"], window["scale"]])
    features = layer(inputs)

    # Untuned. Neighbouring origins repeat each other, so a leaf needs many rows.
    depth = choose(hp, "max_depth", None, [5, 3, 4, 6, 8], shallow=3, deep=8)
    settings = {
        "objective": "l1" if absolute else "l2",
        "max_depth": depth,
        "num_leaves": min(2**depth, 8 * depth),
        "learning_rate": choose(hp, "shrinkage", None, [0.1, 0.05], fine=0.05),
        "feature_fraction": choose(hp, "column_share", None, [0.6, 0.3, 0.9]),
        "min_data_in_leaf": choose(hp, "leaf_rows", None, [200, 50, 800]),
        "lambda_l2": 10.0,
        "max_bin": 63,
    }
    forest = StepForest(1, "values", (), settings, inexact=features["numbers"].shape[-1])
    return with_bands(forest(features), history, window["scale"], target.quantiles, forest)
