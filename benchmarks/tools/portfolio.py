"""Learns the portfolios for tables on a CPU and on a GPU, from the learning half of the suite.

Usage: python -m benchmarks.tools.portfolio DATA

Every candidate is trained once on every table, and its out-of-fold predictions are kept in
benchmarks/results/portfolio/, from which a run that was cut off goes on. Candidates are then
chosen one by one, each time the one that lowers the blend's error most for its seconds.

Networks are trained twice: briefly, as a CPU opens with them, and at full length, as a GPU does.
Seconds on a GPU are estimated, so the script needs none.
"""

from __future__ import annotations

import json
import os
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from benchmarks import _tables
from benchmarks._common import (
    RESULTS,
    ROOT,
    in_fresh_process,
    run_script,
)

STORED = RESULTS / "portfolio"
SHIPPED = ROOT / "fastak" / "blocks" / "tabular" / "portfolio.json"
# To save time, a table of over the first number of rows gets one holdout, and at most the second.
CROSS_VALIDATED_ROWS, MAX_ROWS = 2500, 15_000
MEMBERS = 3  # of a blend of cross-validated trials
MAX_ENTRIES, MIN_GAIN = 14, 1e-4  # as a share of the error, on the average table
# A regret is a share of a table's least error, or of this share of a constant's if that is more.
# Otherwise a few rows of a nearly separable table would decide it all.
MIN_ERROR, MAX_REGRET = 0.25, 0.2
GPU_NETWORK_SECONDS, GPU_LANES = 2.0, 4  # an H100 needs 1.2 s to compile, and little to train
TREES = {
    "max_depth": [2, 3, 4, 6, 8, 10],
    "shrinkage": [0.04, 0.08],
    "column_share": [0.3, 0.45, 0.6, 0.8, 1.0],
    "row_share": [0.5, 0.7, 0.9, 1.0],
    "leaf_rows": [2, 5, 10, 20, 50],
    "leaf_penalty": [0.1, 1.0, 10.0],
    "random_splits": [False, True],
    "log_link": [False, False, True],
    "pairs": [False, True, True],
}


def candidates() -> list[dict[str, Any]]:
    def entry(family: str, rate: float = 0, decay: float = 0.05, **values: Any) -> dict[str, Any]:
        recipe = {"learning_rate": rate, "weight_decay": decay} if rate else {}
        return {"family": family, "values": values, "recipe": recipe}

    rng, links = random.Random(0), (False, True)
    drawn = ({name: rng.choice(options) for name, options in TREES.items()} for _ in range(17))
    kernels = [(0.5, 0.0), (0.5, 0.5), (1.0, 0.5), (1.0, 1.0), (2.0, 1.0)]
    networks = [
        entry("mlp", 4e-3),
        entry("mlp", 8e-3, 0.2, bins=8, members=8, num_units=64, num_layers=3),
        entry("realmlp", 4e-3),
        entry("realmlp", 2e-3, 0.0, dropout=0.3),
        entry("realmlp", 8e-3, 0.0, frequency=0.5),
        entry("realmlp", 8e-3, 0.2, frequency=0.02, dropout=0.05),
    ]
    grouped = {"group_means": True, "pairs": True}
    return [
        entry("trees", pairs=True),
        entry("trees", **grouped),
        entry("trees", max_depth=3, shrinkage=0.04, column_share=0.3, **grouped),
        entry(
            "trees", max_depth=4, column_share=0.45, random_splits=True, log_link=True, **grouped
        ),
        entry("trees"),
        *(entry("trees", **values) for values in drawn),
        *(entry("linear", bins=bins, log_link=link) for bins in (0, 8) for link in links),
        *(entry("kernel", distance=d, relevance=r, log_link=x) for d, r in kernels for x in links),
        *(network | {"device": device} for network in networks for device in ("cpu", "gpu")),
    ]


def evaluate(folder: str, name: str) -> dict[str, Any]:
    """Train every candidate on one table, and store what each predicted."""
    import fastak as ak
    from fastak.tuners import Proposal, Tuner

    def proposals(state: Any) -> Iterator[Proposal]:
        block, done = "structured_data_block", {}
        for entry in candidates():
            own = {f"{block}/{entry['family']}/{n}": v for n, v in entry["values"].items()}
            found = state.describe({f"{block}/block_type": entry["family"]} | own | entry["recipe"])
            epochs = state.full_epochs if entry.get("device") == "gpu" else state.short_epochs
            if (key := (str(found.values), epochs)) not in done:
                yield Proposal(found.values, epochs)
                if not (trial := state.history.finished[-1]).is_complete:
                    raise RuntimeError(f"{trial.values} failed: {trial.reason}")
                # Each would have to be compiled if it came alone.
                seconds = (
                    trial.seconds
                    - trial.setup_seconds
                    + compiling.setdefault(found.program, trial.setup_seconds)
                )
                done[key] = state.history.models[trial.name].predictions[0], seconds
            results.append(done[key])
        dataset = state.problem.dataset
        predictions, seconds = zip(*results, strict=True)
        targets = dataset.targets(dataset.scored_rows)[0]
        np.savez(STORED / f"{name}.npz", predictions=predictions, seconds=seconds, targets=targets)

    class Listed(Tuner):
        def ask(self, state: Any) -> Proposal | None:
            return next(vars(self).setdefault("waiting", proposals(state)), None)

    results, compiling = [], {}
    warnings.simplefilter("ignore")
    x, y = _tables.load(folder, name)
    is_regression = _tables.TABLES[name].kind == "values"
    task = ak.StructuredDataRegressor if is_regression else ak.StructuredDataClassifier
    split = 0.4 if len(y) > CROSS_VALIDATED_ROWS else None
    model = task(max_trials=1000, seed=0, verbose=0, ensemble=False, tuner=Listed)
    model.fit(x[:MAX_ROWS], y[:MAX_ROWS], validation_split=split)
    return {}


@dataclass(frozen=True)
class Results:
    """One table's targets, and each candidate's predictions and seconds."""

    targets: np.ndarray
    predictions: np.ndarray
    seconds: np.ndarray

    @property
    def constant_error(self) -> float:
        if self.targets.ndim == 2:
            return float(self.targets.std())
        return float(stats.entropy(np.bincount(self.targets.astype(int))))

    def error(self, members: Sequence[int]) -> float:
        """That of a blend of these candidates, on rows that did not choose its weights."""
        from fastak.tuners._weights import blend_weights

        is_values = self.targets.ndim == 2
        own = self.predictions[list(members)]
        own = (
            own[..., 0] if is_values else own[:, np.arange(own.shape[1]), self.targets.astype(int)]
        )

        def loss_on(rows: np.ndarray) -> Callable[[np.ndarray], float]:
            some, targets = own[:, rows], self.targets[rows].ravel()
            if is_values:
                return lambda weights: np.square(weights @ some - targets).sum()
            return lambda weights: -np.log(weights @ some + 1e-7).sum()

        rows, total = np.random.default_rng(0).permutation(len(self.targets)), 0.0
        for checking in np.array_split(rows, 3):
            loss = loss_on(np.setdiff1d(rows, checking))
            weights = blend_weights(loss, len(members), lambda w: np.count_nonzero(w) <= MEMBERS)
            total += loss_on(checking)(weights) / len(rows)
        return total**0.5 if is_values else total


def choose(tables: Sequence[Results], device: str) -> list[int]:
    """The candidates' numbers, in their order. Trees with pairs lead: they suit any table."""
    entries = candidates()
    seconds = np.mean([table.seconds for table in tables], axis=0)
    if device == "gpu":
        seconds = np.where(
            [bool(e["recipe"]) for e in entries], GPU_NETWORK_SECONDS, seconds / GPU_LANES
        )
    offered = [n for n, entry in enumerate(entries) if entry.get("device", device) == device]

    bests = [min(table.error([n]) for n in range(len(entries))) for table in tables]
    units = np.maximum(bests, [MIN_ERROR * table.constant_error for table in tables])

    def score(members: Sequence[int]) -> float:
        regrets = np.subtract([table.error(members) for table in tables], bests) / units
        return float(regrets.clip(None, MAX_REGRET).mean())

    chosen = [0]
    while len(chosen) < MAX_ENTRIES:
        now = score(chosen)
        print(f"{now:.4f} after {seconds[chosen].sum():.1f} s: {entries[chosen[-1]]}", flush=True)
        gains = {n: now - score([*chosen, n]) for n in offered if n not in chosen}
        if not (useful := [n for n, gain in gains.items() if gain >= MIN_GAIN]):
            break
        chosen.append(max(useful, key=lambda n: gains[n] / seconds[n]))
    return chosen


def stored_results(folder: str) -> list[Results]:
    def run(name: str) -> Results:
        if not (file := STORED / f"{name}.npz").exists():
            in_fresh_process(
                "tools.portfolio", env={"OMP_NUM_THREADS": "1"}, folder=folder, name=name
            )
            print(f"Evaluated {name}", flush=True)
        with np.load(file) as arrays:
            return Results(**arrays)

    STORED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, _tables.LEARNING))


def main(folder: str) -> None:
    tables, parts = stored_results(folder), []
    for device in ("cpu", "gpu"):
        entries = (candidates()[number] for number in choose(tables, device))
        lines = (json.dumps({k: v for k, v in e.items() if k != "device"}) for e in entries)
        parts.append(f'"{device}": [\n' + ",\n".join(lines) + "\n]")
    SHIPPED.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    run_script(main, evaluate)
