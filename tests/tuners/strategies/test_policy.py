"""The default tuner's decisions, against a trainer that only pretends to train."""

import itertools

import numpy as np
import pytest

import fastak as ak
from fastak.blocks.graph._graph import BASELINE
from fastak.training import Trainer, TrainResult
from fastak.tuners.executors._local import LocalExecutor

X, Y = np.zeros((50_000, 16, 16), "uint8"), np.arange(50_000) % 2
FLIP, SHIFT = (
    f"image_block/image_augmentation/{name}" for name in ("horizontal_flip", "translation_factor")
)


class SideBySide(LocalExecutor):
    """Runs each job at once, and then turns the clock back to when it began."""

    def __init__(self, kernels, workers, clock):
        super().__init__(kernels)
        self.workers, self.clock, self.ends = workers, clock, []

    def submit(self, request, progress):
        start, result = self.clock.now, self.trainer.run(request, progress)
        self.ends.append((self.clock.now, id(request), request, result))
        self.clock.now = start

    def next_result(self, *, in_order):
        self.ends.remove(first := self.ends[0] if in_order else min(self.ends))
        self.clock.now = max(self.clock.now, first[0])
        return first[2:]


@pytest.fixture
def search(clock, monkeypatch):
    """Loss falls with size and epochs, and mirroring multiplies it by `flip`.

    `noise` is each loss's relative error. A model above `capacity` times the first one's size
    overfits, and has three times the loss.
    """

    def search(*, flip=1.0, speed=1.0, workers=1, noise=0.0, capacity=np.inf, **arguments):
        requests, rng = [], np.random.default_rng(1)

        def run(trainer, request, progress):
            scored = np.full((len(trainer.problem.dataset.scored_rows), 2), 0.5, "float32")
            if BASELINE in request.values:
                return TrainResult(scores={"loss": 1.0}, weights=[[]], predictions=[scored])
            size = (
                trainer.problem.describe(request.values).flops / trainer.problem.describe({}).flops
            )
            epoch = 2 * size / speed
            epochs = min(request.epochs, (request.seconds - 1) / epoch)
            total = epochs + (request.weights[0][0].item() if request.weights else 0)
            loss = 0.1 * (flip if request.values[FLIP] else 1) / size**0.2 / total**0.3
            loss *= (1 + noise * rng.uniform(-1, 1)) * (3 if size > capacity else 1)
            clock.now += 1 + epochs * epoch
            requests.append(request)
            return TrainResult(
                scores={"loss": loss},
                weights=[[np.array(total)]],
                predictions=[scored],
                epochs=epochs,
                best_epoch=epochs,
                seconds=1 + epochs * epoch,
                setup_seconds=1,
                row_seconds=epoch / trainer.problem.rows,
            )

        monkeypatch.setattr(Trainer, "run", run)
        if workers > 1:
            monkeypatch.setattr(
                ak.AutoModel,
                "_executor",
                lambda _, kernels, __: SideBySide(kernels, workers, clock),
            )
        start = clock.now
        estimator = ak.ImageClassifier(seed=0, verbose=0, ensemble=False, **arguments).fit(X, Y)
        trials = sorted((t for t in estimator._state.rows if t.values), key=lambda t: int(t.name))
        return trials, requests, clock.now - start

    return search


@pytest.mark.parametrize(("flip", "kept"), [(1.05, True), (1.6, False)])
def test_short_trials_decide_and_one_full_trial_gets_most_of_the_budget(search, flip, kept):
    (*short, long), _, seconds = search(time_limit=300, flip=flip)
    assert [trial.origin for trial in short[:4]] == ["start", "flip", "shift", "distort"]
    assert short[0].flops == min(trial.flops for trial in short) < long.flops / 2
    assert (long.origin, long.parent) == ("long", short[-1].name)
    assert (long.values[FLIP], long.values[SHIFT]) == (kept, 0.05)
    assert long.seconds > 150
    assert seconds == pytest.approx(300, abs=2)


def test_noise_does_not_vote_out_augmentation_or_size(search):
    calm, noisy = (search(time_limit=300, noise=noise)[0] for noise in (0.0, 0.05))
    presets = [trial for trial in noisy if trial.origin in ("start", "flip", "shift", "distort")]
    assert any(later.loss > earlier.loss for earlier, later in itertools.pairwise(presets))
    assert (noisy[-1].origin, noisy[-1].values) == ("long", calm[-1].values)


def test_a_size_that_overfits_is_tried_and_not_promoted(search):
    trials = search(time_limit=300, capacity=1.5)[0]
    full = next(trial for trial in trials if trial.origin == "long")
    assert full.flops < 1.5 * trials[0].flops < max(trial.flops for trial in trials)


def test_a_small_budget_goes_to_one_cheap_run(search):
    (only,), _, seconds = search(time_limit=5)
    assert only.origin == "long"
    assert seconds == pytest.approx(5, abs=0.5)


def test_a_larger_budget_admits_larger_models_and_local_search(search):
    modest, ample = (search(time_limit=limit)[0] for limit in (60, 20_000))
    assert max(t.flops for t in ample) > 3 * max(t.flops for t in modest)
    assert any(trial.origin in ("learning_rate", "weight_decay") for trial in ample)
    assert sum(t.seconds for t in ample if t.origin == "long") > 10_000


def test_counting_trials_the_clock_decides_nothing(search):
    slow, fast = (search(max_trials=7, speed=speed)[1] for speed in (0.01, 100))
    assert len(slow) == 7
    assert [(j.values, j.epochs, j.seconds) for j in slow] == [
        (j.values, j.epochs, np.inf) for j in fast
    ]


def test_other_tuners_skip_what_they_cannot_afford(search):
    trials, _, seconds = search(time_limit=120, tuner="random")
    assert len(trials) >= 5
    assert seconds <= 122
    assert min(trial.epochs for trial in trials[:-1]) >= 1


@pytest.mark.parametrize(("flip", "kept"), [(1.05, True), (1.6, False)])
def test_workers_stay_busy_and_the_best_run_has_every_preset_that_was_accepted(search, flip, kept):
    trials, _, seconds = search(time_limit=300, flip=flip, workers=3)
    assert seconds <= 300
    assert sum(trial.seconds for trial in trials) > 0.85 * 3 * 300
    assert [trial.origin for trial in trials[:3]] == ["start", "flip", "shift"]
    short = [str(trial.values) for trial in trials if trial.origin != "long"]
    assert len(set(short)) == len(short)
    longs = [trial for trial in trials if trial.origin == "long"]
    largest = max(longs, key=lambda trial: trial.flops)
    assert (largest.values[FLIP], largest.values[SHIFT]) == (kept, 0.05)


@pytest.mark.parametrize("tuner", ["greedy", "random", "hyperband", "bayesian"])
def test_workers_run_max_trials_and_no_more(search, tuner):
    trials, requests, _ = search(max_trials=6, workers=4, tuner=tuner)
    assert [trial.name for trial in trials] == list("123456")
    assert len(requests) == 6
    assert tuner != "greedy" or trials[-1].origin == "long"
