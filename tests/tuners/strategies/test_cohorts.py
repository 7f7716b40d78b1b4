"""How the default tuner gets many trials out of few programs."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import fastak as ak
from fastak.training import Trainer
from fastak.tuners import _costs
from tests.helpers import QUICK, clusters, small, trials_of
from tests.tuners.simulator import H100, TWO_CORES, recorded, simulate, table


def networks(machine, *arguments, **limits):
    return simulate(table(1500, models=("mlp",)), machine, recorded("adult"), *arguments, **limits)


def test_twelve_table_networks_take_few_programs():
    found = networks(TWO_CORES, max_trials=12)
    assert len(found.trials) == 12
    assert found.compiling <= 2.01 * TWO_CORES.dense.compiling


def test_a_stack_is_as_wide_as_speed_and_memory_allow(monkeypatch):
    def trials_at_once(throughput):
        trials = networks(replace(H100, throughput=throughput), 4).trials
        return sum(trial.ended == trials[0].ended for trial in trials)

    assert (trials_at_once(1e10), trials_at_once(8e12)) == (1, 4)
    assert (most := trials_at_once(H100.throughput)) >= 16
    monkeypatch.setattr(_costs, "memory_budget", lambda device_bytes: 200e6)
    assert 1 < trials_at_once(H100.throughput) < most


@pytest.mark.slow
def test_a_cohorts_trials_are_stored_resumed_and_exported(tmp_path, monkeypatch):
    def fit():
        settings = {"max_trials": 6, "seed": 0, "verbose": 0, "directory": tmp_path}
        model = ak.StructuredDataClassifier(models=["mlp"], max_model_size=3000, **settings)
        return model.fit(x, y, epochs=8)

    x, y = clusters(noise=1.0)
    first = fit()
    trials = trials_of(first)
    assert {2, 4, 8} >= set(trials["epochs"]) > {8}
    assert list(trials["status"] == "stopped") == list(trials["epochs"] < 8)
    assert len(first.tuner.oracle.trials) == len(trials) == 6
    monkeypatch.setattr(Trainer, "run", lambda *arguments: pytest.fail("trained again"))
    again = fit()
    assert trials_of(again).equals(trials)
    np.testing.assert_allclose(again.predict_proba(x), first.predict_proba(x), atol=1e-6)
    assert len(again.tuner.get_best_models(6)) == 6


def test_a_family_that_cannot_use_its_share_is_offered_all_that_is_left():
    slow = replace(TWO_CORES, throughput=1.2e9, dense=TWO_CORES.dense._replace(rate=9e8))
    found = simulate(table(1500, models=("linear", "mlp")), slow, recorded("adult"), 100)
    assert max(trial.seconds for trial in found.trials if trial.family == "mlp") > 60


@pytest.mark.slow
def test_a_search_that_dies_in_a_cohort_resumes_to_the_same_model(tmp_path, monkeypatch):
    def fit(directory):
        model = small(max_trials=7, learning_rate=None, optimizer="adam", directory=directory)
        return model.fit(*clusters(), **QUICK)

    def dying(trainer, request, progress):
        return run(trainer, request, (lambda *_: sys.exit()) if request.companions else progress)

    run, whole = Trainer.run, fit(None)
    monkeypatch.setattr(Trainer, "run", dying)
    with pytest.raises(SystemExit):
        fit(tmp_path)
    monkeypatch.undo()
    resumed = trials_of(fit(tmp_path))
    assert resumed.drop(columns="seconds").equals(trials_of(whole).drop(columns="seconds"))
