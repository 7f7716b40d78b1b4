"""What the default tuner achieves on simulated machines."""

import functools
from collections import Counter
from dataclasses import replace

import pytest

from fastak.tuners import FULL
from tests.tuners.simulator import H100, T4, TASKS, TWO_CORES, images, recorded, simulate, table

CIFAR, ADULT = recorded("cifar10"), recorded("adult")
FLIP, SHIFT = (
    f"image_block/image_augmentation/{name}" for name in ("horizontal_flip", "translation_factor")
)
MACHINES = pytest.mark.parametrize("machine", [TWO_CORES, T4, H100], ids=["cpu", "t4", "h100"])


@functools.cache
def half_a_minute(name, machine):
    return simulate(TASKS[name](), machine, recorded(name), 30)


def with_flips(factor):
    """CIFAR-10's curves, where mirroring multiplies the loss by this."""
    return replace(CIFAR, factors=CIFAR.factors | {"horizontal_flip": [factor, factor]})


@MACHINES
@pytest.mark.parametrize("name", ["cifar10", "adult"])
def test_the_search_uses_its_time_and_ends_by_the_deadline(name, machine):
    found = half_a_minute(name, machine)
    assert 27 < found.seconds < 32


@pytest.mark.parametrize(
    "name", ["cifar10", "adult", pytest.param("million", marks=pytest.mark.slow)]
)
def test_every_lane_of_an_h100_is_busy(name):
    idle = half_a_minute(name, H100).idle
    assert idle["device"] < 0.25
    assert name == "cifar10" or idle["cores"] < 1 / 3  # images have no work for those


def test_more_time_and_a_faster_machine_give_a_better_model():
    def loss(machine, seconds):
        return simulate(images(), machine, CIFAR, seconds).best.loss

    assert loss(TWO_CORES, 8) > loss(TWO_CORES, 30) > loss(T4, 30) > loss(H100, 30)


def test_an_h100_trains_a_record_network_within_fifteen_seconds():
    found = simulate(images(), H100, CIFAR, 15)
    assert found.best.values["image_block/airbench_filters"] >= 64
    assert found.best.values[FLIP]
    assert found.best.epochs > 10.8  # with which it has reached 94% of held-out rows


@MACHINES
@pytest.mark.parametrize(("factor", "kept"), [(1.05, True), (1.6, False)])
def test_augmentation_is_kept_unless_it_clearly_hurts(machine, factor, kept):
    trials = simulate(images(), machine, with_flips(factor), 100).trials
    longest = max(trials, key=lambda trial: trial.seconds)
    assert (longest.values[FLIP], longest.values[SHIFT] > 0) == (kept, True)
    assert sum(trial.seconds for trial in trials if trial.origin == FULL) > 70


def test_a_small_budget_goes_to_one_run():
    (only,) = simulate(images(), TWO_CORES, CIFAR, 5).trials
    assert only.seconds > 4


def test_with_ample_time_a_size_that_overfits_gets_little_of_it():
    trials = simulate(images(), H100, replace(CIFAR, capacity=3e8), 600).trials
    assert 0 < sum(trial.seconds for trial in trials if trial.flops > 3e8) < 150
    assert max(trial.flops for trial in trials if trial.origin == FULL) > 1e8


@pytest.mark.parametrize("winner", ["trees", "mlp"])
def test_every_family_is_tried_and_the_best_gets_the_most(winner):
    rows = {
        family: [
            [flops, epochs, loss * (0.7 if family == winner else 1), seconds]
            for flops, epochs, loss, seconds in own
        ]
        for family, own in ADULT.rows.items()
    }
    found, spent = simulate(table(), TWO_CORES, replace(ADULT, rows=rows), 120), Counter()
    for trial in found.trials:
        spent[trial.family] += trial.seconds
    assert spent.keys() == rows.keys()
    assert found.best.family == winner
    assert spent[winner] > 0.5 * spent.total()


def test_a_gpu_tunes_table_networks_in_wide_stacks_while_the_cores_grow_trees():
    found = half_a_minute("adult", H100)
    trials = Counter(trial.family for trial in found.trials if trial.is_complete)
    assert min(trials["mlp"], trials["realmlp"], trials["trees"]) > 20
    assert found.best.loss <= half_a_minute("adult", TWO_CORES).best.loss


def test_networks_share_programs_and_none_is_tried_twice():
    found = simulate(table(1500, models=("mlp",)), TWO_CORES, replace(ADULT, capacity=1e6), 100)
    assert found.compiling < 0.25 * found.seconds
    short = [str(sorted(t.values.items())) for t in found.trials if t.origin != FULL]
    assert len(set(short)) == len(short) > 30


@pytest.mark.slow
def test_a_large_table_has_a_model_early_and_a_better_one_by_the_end():
    first, *later = simulate(TASKS["million"](), TWO_CORES, recorded("million"), 20).trials
    assert first.is_complete
    assert first.ended < 5
    assert min(trial.loss for trial in later if trial.is_complete) < first.loss


def test_counting_trials_the_clock_decides_nothing():
    slow = replace(TWO_CORES, convolutions=TWO_CORES.convolutions._replace(rate=1e9))
    plans = [
        [(t.values, t.epochs) for t in simulate(images(), machine, CIFAR, max_trials=7).trials]
        for machine in (slow, TWO_CORES)
    ]
    assert plans[0] == plans[1]
    assert len(plans[0]) == 7


def test_without_limits_the_search_ends_once_it_stops_gaining():
    found = simulate(table(1500), TWO_CORES, replace(ADULT, noise=0))
    assert len(found.trials) > 8
    assert found.seconds < 100


@pytest.mark.parametrize("machine", [TWO_CORES, H100], ids=["cpu", "h100"])
def test_other_tuners_skip_what_they_cannot_afford(machine):
    found = simulate(images(), machine, CIFAR, 120, tuner="random")
    assert len(found.trials) >= 5
    assert found.seconds <= 122
    assert min(trial.epochs for trial in found.trials[:-1]) >= 1


@pytest.mark.parametrize(("factor", "kept"), [(1.05, True), (1.6, False)])
def test_workers_stay_busy_and_the_best_run_has_every_accepted_preset(factor, kept):
    found = simulate(images(), TWO_CORES, with_flips(factor), 300, workers=3)
    assert found.seconds <= 302
    assert found.idle["device"] < 0.15
    largest = max((t for t in found.trials if t.origin == FULL), key=lambda trial: trial.flops)
    assert (largest.values[FLIP], largest.values[SHIFT] > 0) == (kept, True)


@pytest.mark.parametrize("tuner", ["greedy", "random", "hyperband", "bayesian"])
def test_workers_run_max_trials_and_no_more(tuner):
    trials = simulate(images(), TWO_CORES, CIFAR, max_trials=6, workers=4, tuner=tuner).trials
    assert [trial.name for trial in trials] == list("123456")
    assert tuner != "greedy" or trials[-1].origin == FULL
    assert all(trial.is_complete for trial in trials)
