"""Forecasts on four public data sets, and the time of the tutorial's call.

Usage: python -m benchmarks.quality.forecasts DATA [NAME...]

Each harness also scores a naive forecast, whose published score shows that it is right.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._common import (
    RESULTS,
    SLOWNESS,
    header,
    in_fresh_process,
    report,
    run_script,
)


def fitted(name, seed, *data, **arguments):
    import fastak as ak

    fit = {
        key: arguments.pop(key)
        for key in ("validation_data", "batch_size", "epochs")
        if key in arguments
    }
    if "time_limit" in arguments:
        arguments["time_limit"] *= SLOWNESS
    start = time.monotonic()
    model = ak.TimeseriesForecaster(seed=seed, verbose=0, **arguments).fit(*data, **fit)
    seconds = time.monotonic() - start
    model.leaderboard().to_csv(RESULTS / f"{name}.csv")
    return model, seconds


def ett(folder, seed, horizon):
    """Rows to 8,640 train, to 11,520 validate, and to 14,400 test, standardised as in training."""
    frame = pd.read_csv(folder / "ett/ETTh1.csv.gz", parse_dates=["date"])[:14_400]
    names = list(frame.columns[1:])
    frame[names] = (frame[names] - frame[names][:8640].mean()) / frame[names][:8640].std(ddof=0)
    settings = {"predict_until": horizon, "time_column": "date", "time_limit": 120}
    model, seconds = fitted(
        f"ett{horizon}",
        seed,
        frame[:8640],
        names,
        validation_data=(frame[8640:11_520], names),
        **settings,
    )
    origins, values = np.arange(11_519, 14_400 - horizon), frame[names].to_numpy()
    rows = model.backtest(frame, origins=len(origins))
    naive = np.square(
        values[origins[:, None] + 1 + np.arange(horizon)] - values[origins, None]
    ).mean()
    error = np.square(rows["actual"] - rows["forecast"]).mean()
    goal = (0.368, error <= 0.368) if horizon == 96 else ("", None)
    return [
        (
            f"ETTh1, horizon {horizon}, MSE",
            f"{error:.4f} in {seconds:.0f} s",
            f"last value: {naive:.3f}",
            *goal,
        )
    ]


def m4(folder, seed):
    train, test = (
        pd.read_csv(folder / f"m4_hourly/Hourly-{part}.csv.gz", index_col=0)
        for part in ("train", "test")
    )
    long = (
        train.set_axis(range(train.shape[1]), axis=1)
        .stack()
        .dropna()
        .rename_axis(["id", "hour"])
        .rename("y")
    )
    settings = {"time_column": "hour", "series_column": "id", "quantiles": [0.1, 0.9]}
    model, seconds = fitted(
        "m4", seed, long.reset_index(), "y", predict_until=48, time_limit=300, **settings
    )
    found, actual = model.predict().set_index("id").loc[train.index], test.to_numpy()
    forecast, low, high = (
        found[name].to_numpy().reshape(-1, 48) for name in ("y", "y_q0.1", "y_q0.9")
    )
    histories = [row.dropna().to_numpy() for _, row in train.iterrows()]
    scales = np.array([[np.abs(h[24:] - h[:-24]).mean()] for h in histories])

    def scores(f):
        errors = np.abs(actual - f)
        return (errors / scales).mean(), (200 * errors / (np.abs(actual) + np.abs(f))).mean()

    (mase, smape), naive = (
        scores(forecast),
        scores(np.array([np.tile(h[-24:], 2) for h in histories])),
    )
    covered = ((low <= actual) & (actual <= high)).mean()
    return [
        (
            "M4 Hourly, MASE",
            f"{mase:.3f} in {seconds:.0f} s",
            f"seasonal naive: {naive[0]:.3f}",
            1.0,
            mase <= 1,
        ),
        (
            "M4 Hourly, sMAPE",
            f"{smape:.2f}",
            f"seasonal naive: {naive[1]:.2f}",
            11.5,
            smape <= 11.5,
        ),
        (
            "M4 Hourly, in the 80% band",
            f"{covered:.1%}",
            "",
            "72 to 88%",
            0.72 <= covered <= 0.88,
        ),
    ]


def air(folder, seed, tutorial):
    path = folder / "air_quality/AirQualityUCI.csv"
    x = pd.read_csv(path, sep=";", decimal=",").iloc[:, 2:15].dropna()
    y, cut = x.pop("AH"), int(0.7 * len(x))
    if tutorial:
        settings = {"lookback": 3, "max_trials": 1, "batch_size": 32, "epochs": 10}
        _, seconds = fitted(
            "tutorial",
            seed,
            x[:cut],
            y[:cut],
            validation_data=(x[cut:], y[cut:]),
            predict_until=10,
            **settings,
        )
        return [("The tutorial's call", f"{seconds:.1f} s", "", "20 s", seconds < 20)]
    model, seconds = fitted(
        "air", seed, x[:cut], y[:cut], predict_until=10, missing_values=[-200], time_limit=60
    )
    rows = model.backtest(x, y).query(f"origin >= {cut - 1}")
    error = np.square(rows["actual"] - rows["forecast"]).mean()
    return [("Air quality, MSE", f"{error:.5f} in {seconds:.0f} s", "", 0.002, error <= 0.002)]


def walmart(folder, seed):
    """Forecast the stores' 13 weeks from 2011-10-28, with no earlier Christmas but one."""
    rows = pd.read_csv(folder / "walmart/weekly.csv")
    rows = rows.assign(Date=pd.to_datetime(rows["Date"], dayfirst=True))[
        ["Store", "Date", "Weekly_Sales"]
    ]
    settings = {"time_column": "Date", "series_column": "Store", "quantiles": [0.1, 0.9]}
    past = rows[rows["Date"] <= "2011-10-28"]
    model, seconds = fitted(
        "walmart", seed, past, "Weekly_Sales", predict_until=13, time_limit=20, **settings
    )
    found = model.predict().merge(rows.rename(columns={"Weekly_Sales": "actual"}))
    copied = found[["Store", "Date"]].merge(past.assign(Date=past["Date"] + pd.Timedelta(weeks=52)))
    ours, naive = (
        (found["actual"] - x["Weekly_Sales"]).abs().sum() / found["actual"].sum()
        for x in (found, copied)
    )
    inside = found["actual"].between(found["Weekly_Sales_q0.1"], found["Weekly_Sales_q0.9"]).mean()
    return [
        (
            "Walmart, WAPE",
            f"{ours:.1%} in {seconds:.0f} s",
            f"last year: {naive:.1%}",
            "5.5%",
            ours < 0.055,
        ),
        ("Walmart, in the 80% band", f"{inside:.1%}", "", "72 to 88%", 0.72 <= inside <= 0.88),
    ]


WORK = {
    "tutorial": (air, True),
    "air": (air, False),
    "m4": (m4,),
    "walmart": (walmart,),
    **{f"ett{horizon}": (ett, horizon) for horizon in (96, 192, 336, 720)},
}


def measure(folder, name, seed):
    function, *arguments = WORK[name]
    lines = function(Path(folder), seed, *arguments)
    return {"lines": [(*words, None if met is None else bool(met)) for *words, met in lines]}


def main(*words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=list(WORK))
    parser.add_argument("--seed", type=int, default=0)
    arguments = vars(parser.parse_args(words))
    header(f"Forecasts on the test rows, with seed {arguments['seed']}")
    for name in arguments.pop("names"):
        lines = in_fresh_process("quality.forecasts", name=name, **arguments)["lines"]
        for work, measured, peer, *verdict in lines:
            report(work, measured, *verdict, peer=peer)


if __name__ == "__main__":
    run_script(main, measure)
