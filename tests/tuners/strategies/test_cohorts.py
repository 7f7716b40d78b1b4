"""How the default tuner gets many trials out of few programs."""

import sys
import threading

import numpy as np
import pytest

import fastak as ak
from fastak.backend import Gpu, KernelManager, framework
from fastak.blocks import BASELINE
from fastak.training import Trainer, TrainResult
from fastak.training._compiled import CompiledModel
from fastak.tuners import _costs
from tests.helpers import QUICK, clusters, small, trials_of

TABLE = clusters(1500)
PHOTOS = np.zeros((50_000, 32, 32, 3), "uint8"), np.arange(50_000) % 10
H100 = 6e14  # flops a second, near its maker's figure for bfloat16


@pytest.fixture
def search(clock, monkeypatch):
    """A search whose trainer pretends: a program takes 3 s to compile, and no size is better."""

    def search(kind, data, *, throughput=0.0, epoch=0.05, **arguments):
        requests, rng = [], np.random.default_rng(0)

        def run(trainer, request, progress):
            problem = trainer.problem
            shape = len(problem.dataset.scored_rows), len(np.unique(data[1]))
            kept = {"weights": [[]], "predictions": [np.full(shape, 1 / shape[1], "float32")]}
            if BASELINE in request.values:
                return TrainResult(scores={"loss": 1.0}, **kept)
            program = problem.describe(request.values).program
            setup = 3.0 * (program not in trainer.programs.models)
            trainer.programs.models[program] = None
            count = 1 + len(request.companions)
            epochs = min(request.epochs, request.seconds / epoch / count)
            kept |= {"epochs": epochs, "best_epoch": epochs}
            kept |= {"row_seconds": epoch / problem.rows / len(problem.dataset.folds)}
            first, *others = (
                TrainResult(scores={"loss": rng.uniform(0.3, 0.31)}, **kept) for _ in range(count)
            )
            first.companions, first.setup_seconds = others, setup
            first.divide(seconds := setup + count * epochs * epoch)
            clock.now += seconds
            requests.append((request, problem.describe(request.values), setup))
            return first

        monkeypatch.setattr(Trainer, "run", run)
        monkeypatch.setattr(KernelManager, "throughput", lambda self: throughput)
        family = ["mlp" if data is TABLE else "cnn"]
        kind(seed=0, verbose=0, ensemble=False, models=family, **arguments).fit(*data)
        return requests

    return search


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("H100", (9, 0))])
    monkeypatch.setattr(KernelManager, "can_stack", lambda *arguments: True)


def test_twelve_table_networks_take_two_programs(search):
    requests = search(ak.StructuredDataClassifier, TABLE, max_trials=12)
    assert sum(1 + len(request.companions) for request, *_ in requests) == 12
    assert len({candidate.program for _, candidate, _ in requests}) == 2
    assert max(len(request.companions) for request, *_ in requests) >= 5


def test_compiling_stays_a_small_share_of_a_timed_search(search, clock):
    requests = search(ak.StructuredDataClassifier, TABLE, time_limit=60)
    assert sum(setup for *_, setup in requests) <= 0.15 * 60
    assert clock.now > 55
    short = [(r.values, *r.companions) for r, *_ in requests if not r.weights and r.epochs < 20]
    tried = [str(sorted(values.items())) for cohort in short for values in cohort]
    assert len(set(tried)) == len(tried) > 40


@pytest.mark.usefixtures("gpu")
def test_a_stack_is_as_wide_as_speed_and_memory_allow(search, monkeypatch):
    def width(throughput):
        requests = search(ak.StructuredDataClassifier, TABLE, throughput=throughput, time_limit=4)
        return requests[0][0].width

    assert (width(1e10), width(4e11)) == (1, 5)
    assert width(4e12) == 20
    assert (widest := width(H100)) >= 80
    monkeypatch.setattr(_costs, "memory_budget", lambda device_bytes: 200e6)
    assert 1 < width(H100) < widest


@pytest.mark.usefixtures("gpu")
def test_the_first_candidate_grows_with_the_device(search):
    def filters(throughput, seconds):
        requests = search(
            ak.ImageClassifier, PHOTOS, throughput=throughput, time_limit=seconds, epoch=5
        )
        sizes = [candidate.flops for _, candidate, _ in requests]
        assert min(sizes) > sizes[0] / 2
        return requests[0][0].values["image_block/airbench_filters"]

    assert [filters(1e12, 60), filters(1e13, 300), filters(H100, 60)] == [0, 16, 64]


@pytest.mark.parametrize("cores", [2, 8])
def test_a_spare_core_is_told_the_next_program(search, monkeypatch, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    first, second, *_ = search(ak.ImageClassifier, PHOTOS, time_limit=100, epoch=1)
    assert first[0].upcoming == ((second[0].values, 1) if cores > 2 else None)


@pytest.mark.slow
def test_a_cohorts_members_are_stored_resumed_and_exported(tmp_path, monkeypatch):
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


def test_a_family_that_cannot_use_its_share_is_offered_all_that_is_left(clock, monkeypatch):
    def run(trainer, request, progress):
        """A network needs 70 s, and the other families next to nothing."""
        kept = {"weights": [[]], "predictions": [np.full((1500, 3), 1 / 3, "float32")]}
        if BASELINE in request.values:
            return TrainResult(scores={"loss": 1.0}, **kept)
        families.append(trainer.problem.describe(request.values).family)
        clock.now += (seconds := 70 if families[-1] == "mlp" else 0.01)
        return TrainResult(scores={"loss": 0.3}, epochs=1, seconds=seconds, **kept)

    def seconds(costs, candidate, epochs):
        return 70 if candidate.family == "mlp" else 1 if families.count("linear") < 3 else 1e3

    families = []
    monkeypatch.setattr(Trainer, "run", run)
    monkeypatch.setattr(_costs.CostModel, "seconds", seconds)
    model = ak.StructuredDataClassifier(time_limit=100, models=["linear", "mlp"], verbose=0)
    model.fit(*TABLE)
    assert families[:4] == ["linear"] * 3 + ["mlp"]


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


def test_a_timed_search_with_a_spare_core_compiles_on_another_thread(monkeypatch):
    def watched(compiled):
        threads.append(threading.current_thread())
        warm_up(compiled)

    threads, warm_up = [], CompiledModel.warm_up
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr(CompiledModel, "warm_up", watched)
    model = small(time_limit=1000, max_trials=2).fit(*clusters(), **QUICK)
    assert list(trials_of(model)["status"] != "failed") == [True, True]
    assert model.score(*clusters()) > 0.95
    (thread,) = threads
    assert thread is not threading.current_thread()
    assert not thread.is_alive()
