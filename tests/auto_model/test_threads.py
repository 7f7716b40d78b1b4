"""Fits and predictions that overlap give what they give alone."""

import os
import pickle
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

import fastak as ak
from fastak import _checks
from fastak.backend._threads import once
from tests.helpers import QUICK, clusters, small
from tests.serving.models import MODELS, answers, fitted

X, Y = clusters()


def together(*functions):
    """Call each on a thread of its own. The threads take turns far more often than is usual."""

    def call(function):
        start.wait(60)
        return function()

    start, usual = threading.Barrier(len(functions)), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(call, functions))
    finally:
        sys.setswitchinterval(usual)


def shared_state():
    return random.getstate(), repr(np.random.get_state()[1:3]), sys.stdout, os.fstat(2).st_ino


class Interleaved(ak.Block):
    """Makes a layer, waits for the other threads to make theirs, and makes another."""

    barrier = threading.Barrier(1)

    def build(self, hp, inputs):
        x = keras.layers.Dense(8)(inputs[0])
        self.barrier.wait(60)
        return keras.layers.Dense(8)(keras.layers.Dropout(0.3)(x))


@pytest.mark.slow
def test_fits_whose_builds_interleave_honour_their_seeds(monkeypatch):
    def fit(seed):
        return lambda: small(Interleaved(), seed=seed).fit(X, Y, **QUICK).predict_proba(X)

    alone, before = [fit(1)(), fit(2)()], shared_state()
    monkeypatch.setattr(Interleaved, "barrier", threading.Barrier(2))
    np.testing.assert_array_equal(together(fit(1), fit(2)), alone)
    assert shared_state() == before


@pytest.mark.slow
@pytest.mark.nightly
def test_every_task_can_be_fitted_beside_the_others():
    alone, before = [answers(fitted(name), x) for name, (_, x) in MODELS.items()], shared_state()
    found = together(*(lambda fit=fit, x=x: answers(fit(), x) for fit, x in MODELS.values()))
    np.testing.assert_equal(
        dict(zip(MODELS, found, strict=True)), dict(zip(MODELS, alone, strict=True))
    )
    assert shared_state() == before


@pytest.mark.slow
@pytest.mark.nightly
def test_the_tuners_can_search_side_by_side():
    def search(tuner):
        model = small(tuner=tuner, max_trials=5, ensemble=False)
        return lambda: model.fit(X, Y, epochs=2, validation_split=0.25).predict_proba(X)

    searches = list(map(search, ["greedy", "random", "bayesian", "hyperband"]))
    alone, before = [each() for each in searches], shared_state()
    np.testing.assert_array_equal(together(*searches), alone)
    assert shared_state() == before


def test_threads_that_share_a_model_build_it_once_and_get_their_own_answers(monkeypatch):
    model = small(head=ak.ClassificationHead(metrics=[keras.metrics.AUC()])).fit(X, Y % 2, **QUICK)
    parts = [slice(start, start + rows) for start, rows in enumerate([1, 7, 7, 60, 60, 100])]

    def use(model, part):
        return lambda: (
            model.predict_proba(X[part]),
            model.evaluate(X[part.start :], Y[part.start :] % 2),
        )

    twin = pickle.loads(pickle.dumps(model))
    expected, built = [use(twin, part)() for part in parts], []
    factory = (predictor := model._fitted.predictor).factory
    monkeypatch.setattr(predictor, "factory", lambda: built.append(1) or factory())
    np.testing.assert_equal(together(*(use(model, part) for part in parts)), expected)
    assert built == [1]


def test_warnings_are_ignored_until_the_last_of_overlapping_scopes_ends():
    before, first, second = list(warnings.filters), _checks.ignoring("a"), _checks.ignoring("a")
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        warnings.warn("a warning", stacklevel=1)
    assert warnings.filters == before
    with pytest.raises(UserWarning):
        warnings.warn("a warning", stacklevel=1)


def test_what_is_done_once_is_waited_for():
    calls = []

    @once
    def slowly():
        calls.append(1)
        threading.Event().wait(0.05)
        return len(calls)

    assert together(slowly, slowly) == [1, 1]
