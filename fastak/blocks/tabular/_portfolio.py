"""The candidates to try first on a table, as `benchmarks/portfolio.py` learned them."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from importlib import resources
from typing import Any

from keras_tuner import HyperParameters

from fastak.blocks.core._context import build_context
from fastak.blocks.core._presets import PORTFOLIO


def offer_portfolio(hp: HyperParameters, families: Sequence[str]) -> None:
    """Add a preset for each portfolio entry in `families`, under `hp`'s current name scope."""
    with build_context() as context:
        for device, listed in entries().items():
            for number, entry in enumerate(listed, 1):
                if (family := entry["family"]) in families:
                    own = {f"{family}/{name}": value for name, value in entry["values"].items()}
                    named = {hp._get_name(n): v for n, v in ({"block_type": family} | own).items()}
                    context.presets[f"{PORTFOLIO}{device}:{number}"] = named | entry["recipe"]


@functools.cache
def entries() -> dict[str, list[dict[str, Any]]]:
    """Read the portfolios, by "cpu" and "gpu"."""
    return json.loads((resources.files(__package__) / "portfolio.json").read_bytes())
