"""Lanes: a network trains on one thread while others fit trees."""

import itertools
import threading

import keras
import pytest

import fastak as ak
from fastak.backend import FallbackWarning, device_status, free_cores, in_lane
from fastak.layers._estimators import _lightgbm
from fastak.training import Trainer
from fastak.training._compiled import CompiledModel
from fastak.tuners.executors._lanes import divide_cores
from tests.helpers import QUICK, clusters, small, trainer_for, trials_of

X, Y = clusters(300, noise=0.6)
PATIENCE = 120  # seconds, after which a test that waits for another thread has failed


@pytest.fixture(autouse=True)
def _four_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)


def model(**arguments):
    defaults = {"time_limit": 1000, "max_trials": 5, "models": ["trees", "mlp"]}
    return ak.StructuredDataClassifier(seed=0, verbose=0, **defaults | arguments)


def before(monkeypatch, owner, name, action):
    def patched(*arguments, **keywords):
        action()
        return real(*arguments, **keywords)

    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, patched)


def test_a_network_and_three_sets_of_trees_train_at_the_same_time(monkeypatch):
    def meet():
        if not met.is_set():
            barrier.wait()

    met, threads = threading.Event(), threading.active_count()
    barrier = threading.Barrier(4, met.set, PATIENCE)
    before(monkeypatch, _lightgbm, "grow", meet)
    before(monkeypatch, CompiledModel, "run", meet)
    fitted = model().fit(X, Y, **QUICK)
    assert met.is_set()
    assert set(trials_of(fitted)["status"]) == {"completed"}
    assert fitted.score(*clusters(seed=1)) > 0.95
    assert threading.active_count() <= threads + 1


@pytest.mark.parametrize(
    ("arguments", "callbacks", "cores"),
    [({"time_limit": None}, [], 4), ({}, [keras.callbacks.Callback()], 4), ({}, [], 2)],
    ids=["untimed", "callbacks", "two cores"],
)
def test_some_searches_stay_on_the_callers_thread(arguments, callbacks, cores, monkeypatch):
    threads = set()
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    before(monkeypatch, Trainer, "run", lambda: threads.add(threading.current_thread()))
    small(**{"time_limit": 1000} | arguments).fit(X, Y, callbacks=callbacks, **QUICK)
    assert threads == {threading.current_thread()}


def test_a_trial_scores_the_same_on_a_lane(monkeypatch):
    def scores():
        return list(trials_of(model(max_trials=3, models=["trees"]).fit(X, Y, **QUICK))["score"])

    on_lanes = scores()
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert on_lanes == pytest.approx(scores(), rel=1e-5)


def test_ctrl_c_stops_every_lane_and_the_search_resumes(tmp_path, monkeypatch):
    def grow_for_ever(problem, settings, data, budget):
        if next(calls) == 0 or resumed.is_set():
            return grow(problem, settings, data, budget)
        growing.set()
        while _lightgbm.timer(data.deadline, 0)(1):
            threading.Event().wait(0.01)
        pytest.fail("The trees were not told to stop.")

    def interrupt(trial):
        if not (trial.is_baseline or resumed.is_set()) and growing.wait(PATIENCE):
            resumed.set()
            raise KeyboardInterrupt

    grow, growing, resumed = _lightgbm.grow, threading.Event(), threading.Event()
    calls = itertools.count()
    monkeypatch.setattr(_lightgbm, "grow", grow_for_ever)
    monkeypatch.setattr("fastak.tuners.SearchCallback.on_trial_end", staticmethod(interrupt))
    settings = {"models": ["trees"], "directory": tmp_path, "time_limit": PATIENCE}
    with pytest.warns(UserWarning, match="interrupted"):
        first = trials_of(model(**settings).fit(X, Y, **QUICK))
    assert list(first["status"]) == ["completed"]
    again = trials_of(model(**settings).fit(X, Y, **QUICK))
    assert list(again["status"]) == ["completed"] * 5
    assert again["seconds"][0] == first["seconds"][0]


@pytest.mark.usefixtures("pretend_gpu")
def test_a_device_fault_falls_back_while_the_other_lanes_go_on(monkeypatch):
    def fail_on_the_gpu():
        if not device_status.fallbacks.cpu:
            raise RuntimeError("no kernel image is available for execution on the device")

    before(monkeypatch, CompiledModel, "run", fail_on_the_gpu)
    with pytest.warns(FallbackWarning):
        fitted = model().fit(X, Y, **QUICK)
    trials = trials_of(fitted)
    assert "failed" not in set(trials["status"])
    assert set(trials["structured_data_block/block_type"]) == {"trees", "mlp"}


def test_an_oracles_trial_waits_for_its_lane():
    fitted = model(tuner="random", max_trials=6, models=["linear", "mlp"], max_model_size=3000)
    trials = trials_of(fitted.fit(X, Y, epochs=2, validation_split=0.25))
    assert list(trials["status"]) == ["completed"] * 6


def test_the_next_program_is_compiled_while_one_trains(monkeypatch):
    def note():
        threads.append(threading.current_thread())

    threads = []
    before(monkeypatch, CompiledModel, "warm_up", note)
    fitted = small(time_limit=1000, max_trials=2).fit(*clusters(), **QUICK)
    assert list(trials_of(fitted)["status"] != "failed") == [True, True]
    assert fitted.score(*clusters()) > 0.95
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


@pytest.mark.parametrize(
    ("rows", "cores", "lanes", "each"),
    [(100, 16, 8, 1), (40_000, 16, 4, 3), (400_000, 16, 1, 12), (100, 2, 1, 1)],
)
def test_larger_data_gets_fewer_lanes_with_more_cores(rows, cores, lanes, each):
    problem = trainer_for(small(), *clusters(rows)).problem
    found, shares = divide_cores(problem, cores)
    assert (found["cores"], shares["cores"]) == (lanes, each)
    assert lanes * each + shares["device"] <= cores


def test_a_lanes_cores_are_not_free_for_others(monkeypatch):
    monkeypatch.setattr("fastak.backend._cores._probe", lambda period: 16)
    with in_lane(4, threading.Event(), has_device=True):
        assert free_cores() == 16
        with in_lane(3, threading.Event(), has_device=False):
            assert free_cores() == 12
    assert free_cores() == 16
