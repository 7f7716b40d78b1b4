import json
import os
import signal
import time

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.tuners.storage._folder import SearchStorage
from tests.helpers import (
    QUICK,
    Runs,
    Small,
    clusters,
    nightly_except,
    small,
    start_python,
    trials_of,
)

X, Y = clusters()
pytestmark = pytest.mark.slow


def fit(directory, x=X, y=Y, *, training=QUICK, **arguments):
    """The estimator, and how many models this call trained."""
    runs = Runs()
    estimator = small(directory=directory, **{"optimizer": "adam"} | arguments)
    return estimator.fit(x, y, callbacks=[runs], **training), runs.count


def folder_in(directory):
    (index,) = directory.glob("*/*/search.json")
    return index.parent


@pytest.mark.parametrize(
    "tuner", nightly_except(["greedy", "random", "hyperband", "bayesian"], "greedy", "hyperband")
)
def test_a_larger_budget_continues_as_if_it_had_never_stopped(tuner, tmp_path):
    whole, _ = fit(None, tuner=tuner, max_trials=5)
    fit(tmp_path, tuner=tuner, max_trials=2)
    continued, runs = fit(tmp_path, tuner=tuner, max_trials=5)
    assert runs == 3
    pd.testing.assert_frame_equal(
        *(trials_of(e).drop(columns="seconds") for e in (whole, continued))
    )


def test_the_same_call_returns_the_same_model_without_training(tmp_path):
    first, _ = fit(tmp_path, seed=None, max_trials=2)
    again, runs = fit(tmp_path, seed=None, max_trials=2)
    assert runs == 0
    for other in (again, ak.load(tmp_path), ak.load(folder_in(tmp_path))):
        pd.testing.assert_frame_equal(trials_of(other), trials_of(first))
        np.testing.assert_array_equal(other.predict_proba(X), first.predict_proba(X))


def test_time_already_spent_counts(tmp_path, clock):
    fit(tmp_path, max_trials=None, time_limit=5, training={"validation_split": 0.25})
    fit(tmp_path, max_trials=None, time_limit=10, training={"validation_split": 0.25})
    assert 5 < clock.now < 10


def test_another_search_in_the_same_folder_inherits_nothing(tmp_path):
    class Wider(Small):
        def build(self, hp, inputs):
            return super().build(hp, inputs) * 2

    other_x = X.copy()
    other_x[77, 2] += 0.001
    variations = [
        {},
        {"x": other_x},
        {"y": Y + 1},
        {"block": Wider(name="small")},
        {"head": ak.ClassificationHead(loss="categorical_hinge")},
        {"objective": "accuracy"},
        {"seed": 1},
        {"training": QUICK | {"epochs": 7}},
        {"training": QUICK | {"split": "tail"}},
        {"training": QUICK | {"class_weight": {0: 2}}},
    ]
    assert [fit(tmp_path, **variation)[1] for variation in variations] == [1] * len(variations)
    assert fit(tmp_path)[1] == 0
    with pytest.raises(ValueError, match="holds 10 searches"):
        ak.load(tmp_path)


def test_overwrite_removes_only_what_fastak_wrote(tmp_path):
    fit(tmp_path, max_trials=2)
    folder = folder_in(tmp_path)
    mine = [folder / "trial_notes.npz", folder.parent / "search.json", tmp_path / "best.fastak"]
    for path in mine:
        path.write_text("mine")
    estimator, runs = fit(tmp_path, overwrite=True)
    assert runs == len(trials_of(estimator)) == 1
    assert not (folder / "trial_2.npz").exists()
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_only_a_few_models_stay_on_disk(tmp_path):
    estimator, _ = fit(tmp_path, max_trials=12, learning_rate=None, training=QUICK | {"epochs": 20})
    assert len(trials_of(estimator)) == 12
    assert len(list(folder_in(tmp_path).glob("trial_*"))) <= 8


def test_a_second_process_leaves_the_folder_to_the_first(tmp_path):
    fit(tmp_path)
    folder = folder_in(tmp_path)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with SearchStorage(folder), pytest.warns(UserWarning, match="Another search is running"):
        estimator, runs = fit(tmp_path, max_trials=2)
    assert (runs, len(trials_of(estimator))) == (1, 2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("writes", [0, 2, 5])
def test_a_full_disk_costs_one_warning_and_spoils_nothing(writes, tmp_path, monkeypatch):
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left") as record:  # noqa: PT031
        patch.setattr(os, "fsync", fsync)
        estimator, _ = fit(tmp_path, max_trials=2)
    assert len(record) == 1
    assert estimator.score(X, Y) > 0.9
    assert fit(tmp_path, max_trials=2)[1] == (1 if writes == 5 else 2)


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Cannot write to .*file.*goes on in memory"):
        assert fit(tmp_path / "file")[0].score(X, Y) > 0.9


@pytest.mark.parametrize("tuner", ["greedy", "random"])
def test_a_search_that_has_lost_its_only_weights_trains_again(tuner, tmp_path):
    fit(tmp_path, tuner=tuner)
    (folder_in(tmp_path) / "trial_1.npz").unlink()
    with pytest.warns(UserWarning, match="missing or damaged"):
        estimator, runs = fit(tmp_path, tuner=tuner)
    assert (runs, list(trials_of(estimator)["status"])) == (1, ["interrupted", "completed"])
    assert estimator.score(X, Y) > 0.9
    assert fit(tmp_path, tuner=tuner)[1] == 0


def test_a_damaged_or_newer_folder(tmp_path):
    best = fit(tmp_path, max_trials=2, ensemble=False)[0].leaderboard()["trial"][0]
    index = folder_in(tmp_path) / "search.json"
    (index.parent / f"trial_{best}.npz").write_bytes(b"PK")
    with pytest.warns(UserWarning, match="missing or damaged"):
        estimator, runs = fit(tmp_path, max_trials=2, ensemble=False)
    assert (runs, estimator.leaderboard()["trial"][0]) == (1, "3")
    index.write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        fit(tmp_path)
    index.write_text("{")
    with pytest.raises(ValueError, match="damaged.*overwrite=True"):
        fit(tmp_path)


SEARCH = """
import os, sys, time
from tests.helpers import Runs, clusters, small
replace = os.replace
def slowly(*paths):  # so that a kill is as likely to land between two writes as in training
    time.sleep(0.05), replace(*paths), time.sleep(0.05)
os.replace = slowly
model = small(directory=sys.argv[1], max_trials=14, learning_rate=None, optimizer="adam", verbose=2)
model.fit(*clusters(), epochs=8, validation_split=0.25, callbacks=[Runs()])  # so, one by one
"""


@pytest.mark.nightly
def test_after_kill_9_the_same_call_resumes_with_all_finished_trials(tmp_path):
    rng, reported = np.random.default_rng(0), 0
    for _ in range(3):
        with start_python("-c", SEARCH, tmp_path) as process:
            lines = (line for line in process.stdout if line.startswith("trial"))
            for _ in range(2):
                number = int(next(lines).split()[1])
                assert number == reported + 1  # none was lost, and none is run twice
                reported = number
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
            reported += len(list(lines))
        assert process.returncode == -signal.SIGKILL
        stored = len(json.loads((folder_in(tmp_path) / "search.json").read_text())["trials"]) - 1
        assert stored in (reported, reported + 1)
        reported = stored

    resumed, runs = fit(tmp_path, max_trials=14, learning_rate=None)
    whole, _ = fit(None, max_trials=14, learning_rate=None)
    assert runs == 14 - reported
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    assert not list(tmp_path.rglob("*draft"))
