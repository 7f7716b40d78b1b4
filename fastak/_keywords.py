"""Keywords that AutoKeras once had, or passed on to KerasTuner and Keras. See docs/migrating.md."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

RENAMED = {"name": "project_name", "dropout_rate": "dropout"}

_ORACLE = "Pass a KerasTuner oracle that has it as tuner=."
_PINNING = (
    "fastak's hyperparameters have other names. Give the value, or a Choice, to the block that it "
    "belongs to, or as optimizer= or learning_rate=."
)
_FEEDING = "A dataset is read once, and batches are then gathered by index."
_ON_HEADS = "Give it to each head, or use a task."

# For each keyword: the values that describe what fastak does anyway, and why no other is offered.
_SEARCH: dict[str, tuple[tuple[Any, ...], str]] = {
    "hyperparameters": ((None,), _PINNING),
    "initial_hps": ((None,), _PINNING),
    "tune_new_entries": ((True,), _PINNING),
    "allow_new_entries": ((True,), _PINNING),
    "max_retries_per_trial": (
        (0,),
        "A trial is seeded, so it would fail again. Device faults are retried without it.",
    ),
    "max_consecutive_failed_trials": ((10,), "A search always ends after ten failures in a row."),
    "executions_per_trial": ((1,), "Small data is cross-validated instead."),
    "tuner_id": ((None,), "KerasTuner's chief and workers are not used. Pass parallel_trials=."),
    "logger": ((None,), "Read leaderboard(), or pass callbacks to fit."),
    "max_epochs": ((), "Pass epochs= to fit: it is the most for one trial."),
    "loss": ((None,), _ON_HEADS),
    "metrics": ((None,), _ON_HEADS),
    **dict.fromkeys(
        ("factor", "hyperband_iterations", "num_initial_points", "alpha", "beta"), ((), _ORACLE)
    ),
}
_FEED: dict[str, tuple[tuple[Any, ...], str]] = {
    "workers": ((1,), _FEEDING),
    "use_multiprocessing": ((False,), _FEEDING),
    "max_queue_size": ((10,), _FEEDING),
}
_PREDICT: dict[str, tuple[tuple[Any, ...], str]] = _FEED | {
    "callbacks": ((None, []), "Callbacks run in fit only."),
    "custom_objects": ((None, {}), "The model is in memory; only fastak.load needs them."),
}
_BY_METHOD = {
    "fit": _FEED
    | {
        "shuffle": (
            (True,),
            "Rows are always shuffled, since no model carries state from batch to batch. To "
            "validate on the last rows, pass split='tail'.",
        ),
        "initial_epoch": ((0,), "Each trial starts afresh; directory= resumes a search."),
        "validation_freq": ((1,), "Each epoch is scored, so that a trial can keep its best."),
        "validation_batch_size": ((None,), "It follows from batch_size."),
    },
    "predict": _PREDICT,
    "evaluate": _PREDICT | {"sample_weight": ((None,), "Weights affect training only.")},
}
_BLOCK: dict[str, tuple[tuple[Any, ...], str]] = {
    "seed": ((None,), "Give the seed to the estimator, which seeds every block."),
    "tunable": ((True,), "Give the block's arguments values to keep them out of the search."),
}


def inherited(method: str, known: Collection[str]) -> dict[str, tuple[tuple[Any, ...], str]]:
    """Return the legacy keywords of a function called `method`, whose arguments are `known`."""
    if method != "__init__":
        return _BY_METHOD.get(method, {})
    return _SEARCH if "tuner" in known else _BLOCK if "name" in known else {}
