"""Writes the forecasts that the tests compare fastak's Chronos-2 with.

Usage: python -m tests.blocks.references.chronos_2  (needs chronos-forecasting)
"""

import json

import numpy as np
from chronos import Chronos2Pipeline

from tests.helpers import ROOT

PAST, AHEAD = 41, 20


def main() -> None:
    rng, steps = np.random.default_rng(0), np.arange(PAST + AHEAD)
    price, sensor = rng.normal(size=(2, PAST + AHEAD)).round(2)
    sales = (50 + steps / 2 + 9 * np.sin(steps) - 4 * price + sensor).round(2)[:PAST]
    sales[7] = np.nan
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    covariates = {
        "past_covariates": {"price": price[:PAST], "sensor": sensor[:PAST]},
        "future_covariates": {"price": price[PAST:]},
    }
    recorded = {"sales": sales, "price": price, "sensor": sensor[:PAST]}
    for name, more in (("alone", {}), ("with_covariates", covariates)):
        (found,), _ = pipeline.predict_quantiles(
            [{"target": sales, **more}], AHEAD, [0.5, 0.1, 0.9]
        )
        recorded[name] = found[0].numpy().astype(float).round(4)
    text = json.dumps({name: array.tolist() for name, array in recorded.items()})
    (ROOT / "tests" / "blocks" / "chronos_forecasts.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
