import keras
import keras_tuner
import numpy as np
import pytest

import fastak as ak
from fastak.training._compiled import CompiledModel
from tests.helpers import QUICK, Runs, clusters, run_python, small, trials_of

X, Y = clusters()
TUNERS = ["greedy", ak.RandomSearch, "hyperband", ak.BayesianOptimization]


class Fragile(ak.Block):
    def build(self, hp, inputs):
        fault = hp.Choice("fault", ["raise", "nan", "inf", "none"])
        if fault == "raise":
            raise KeyError("no such layer")
        return inputs[0] * {"nan": np.nan, "inf": np.inf, "none": 1.0}[fault]


@pytest.mark.parametrize("tuner", TUNERS)
def test_bad_trials_fail_alone(tuner):
    with pytest.warns(UserWarning, match="trials failed"):
        estimator = small(Fragile(), tuner=tuner, max_trials=9, optimizer="adam").fit(X, Y, **QUICK)
    trials = trials_of(estimator)
    reasons = {
        "raise": "KeyError: 'no such layer'",
        "nan": "FloatingPointError",
        "inf": "FloatingPointError",
    }
    assert len(trials) == 9
    for _, trial in trials.iterrows():
        assert (trial["status"] == "failed") == (trial["fragile/fault"] != "none")
        assert trial["reason"].startswith(reasons.get(trial["fragile/fault"], ""))
    assert estimator.score(X, Y) > 0.9
    assert len(estimator.tuner.oracle.trials) == 9


@pytest.mark.parametrize("tuner", TUNERS)
def test_if_all_fail_one_error_shows_the_first_cause(tuner):
    class Broken(ak.Block):
        def build(self, hp, inputs):
            raise ZeroDivisionError(f"width {hp.Int('width', 1, 99)}")

    with pytest.raises(
        RuntimeError, match="All 4 trials failed.*ZeroDivisionError: width"
    ) as raised:
        small(Broken(), tuner=tuner, max_trials=4).fit(X, Y, **QUICK)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_hyperband_promotes_from_earlier_weights():
    estimator = small(tuner="hyperband", max_trials=4, optimizer="adam").fit(
        X, Y, epochs=3, validation_split=0.25
    )
    *short, long = sorted((t for t in estimator._state.rows if t.values), key=lambda t: t.name)
    best = min(short, key=lambda trial: trial.loss)
    assert ([t.epochs for t in short], long.epochs, long.parent) == ([1, 1, 1], 2, best.name)
    assert long.history["loss"][0] < best.history["loss"][0]


class Listed(keras_tuner.Oracle):
    def populate_space(self, trial_id):
        decays = [0.2, 0.0][len(self.trials) :]
        return (
            {"status": "RUNNING", "values": {"weight_decay": decays[0]}}
            if decays
            else {"status": "STOPPED"}
        )


def test_a_users_oracle_plugs_in_and_can_be_used_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    oracle = Listed(objective="val_loss")
    for tuner in (Listed, oracle, oracle):
        estimator = small(tuner=tuner, max_trials=5).fit(X, Y, **QUICK)
        assert list(trials_of(estimator)["weight_decay"]) == [0.2, 0.0]
    assert estimator.tuner.oracle is oracle
    assert oracle.get_best_trials()[0].score == trials_of(estimator)["score"].min()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tuner", TUNERS)
@pytest.mark.parametrize("refit", [False, True])
def test_the_time_limit_holds(tuner, refit, clock):
    estimator = small(tuner=tuner, max_trials=None, time_limit=12, refit=refit, optimizer="adam")
    estimator.fit(X, Y, batch_size=2, validation_split=0.25)
    searching = 12 * 3 / 7 if refit else 12  # the rest is kept for a refit on 4/3 of the rows
    assert searching / 2 < clock.now <= 12.6
    assert estimator.score(X, Y) > 0.9


def test_the_time_limit_is_checked_inside_an_epoch_and_outranks_epochs(clock):
    x, y = clusters(2000)
    with pytest.warns(UserWarning, match="room for 0.3 epochs, and not for epochs=5"):
        estimator = small(time_limit=6).fit(x, y, batch_size=1, epochs=5, validation_split=0.25)
    assert clock.now == pytest.approx(6, abs=0.3)
    assert estimator.score(x, y) > 0.9


def test_a_limit_shorter_than_the_first_compilation_still_gives_a_model(clock):
    clock.compiling = 10
    with pytest.warns(UserWarning, match="passed before the first model was compiled"):
        estimator = small(max_trials=None).fit(X, Y, time_limit=1)
    assert clock.now < 11
    assert estimator.score(X, Y) > 0.9


@pytest.mark.slow
def test_with_no_limit_it_ends_when_it_stops_improving(clock):
    clock.step = 0.001
    estimator = small(max_trials=None, optimizer="adam").fit(
        *clusters(noise=0.1), validation_split=0.25
    )
    assert clock.now < 100
    assert len(trials_of(estimator)) > 2


@pytest.mark.parametrize("validation_split", [0.25, None])
def test_ctrl_c_leaves_the_best_model(validation_split, monkeypatch):
    runs, train = Runs(), CompiledModel.run

    def interrupted(*arguments):
        if runs.count > (1 if validation_split else 6):
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(CompiledModel, "run", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        estimator = small(max_trials=5).fit(
            X, Y, epochs=4, callbacks=[runs], validation_split=validation_split
        )
    assert list(trials_of(estimator)["status"]) == ["completed"]
    assert estimator.score(X, Y) > 0.9


def test_the_blend_is_one_model_and_evaluate_reproduces_its_score(tmp_path):
    class OneColumn(ak.Block):
        def build(self, hp, inputs):
            return keras.ops.take(
                inputs[0], [hp.Choice("column", [0, 1, 2], ordered=False)], axis=1
            )

    x = np.random.default_rng(0).normal(size=(600, 3))
    y, validation = x[:300].sum(1), (x[300:], x[300:].sum(1))
    arguments = {"block": OneColumn(), "head": ak.RegressionHead(), "max_trials": 3}
    estimator = small(**arguments).fit(x[:300], y, epochs=15, validation_data=validation)
    top, single = (estimator.leaderboard().iloc[row] for row in (0, 1))
    assert top["trial"] == "blend"
    assert top["score"] < 0.85 * single["score"]
    assert estimator.evaluate(*validation)[0] == pytest.approx(top["score"], rel=1e-5)
    assert estimator.export_model().count_params() == top["parameters"]
    estimator.save(tmp_path / "blend")
    np.testing.assert_allclose(
        ak.load(tmp_path / "blend").predict(x), estimator.predict(x), atol=1e-6
    )
    alone = small(**arguments, ensemble=False).fit(
        x[:300], y, epochs=15, validation_data=validation
    )
    assert alone.evaluate(*validation)[0] == pytest.approx(single["score"], rel=1e-5)


SEEDED = """
import fastak as ak
from tests.helpers import stripes
x, y = stripes()
model = ak.ImageClassifier(max_trials=2, seed=0, verbose=0, augment=True)
model.fit(x, y, epochs=2, validation_split=0.5)
print(model.leaderboard().drop(columns="seconds").to_csv(), model.predict_proba(x).tolist())
"""


@pytest.mark.slow
@pytest.mark.nightly
def test_a_seed_repeats_the_search_in_a_fresh_process():
    first = run_python("-c", SEEDED)
    assert first.count("completed") >= 2
    assert first == run_python("-c", SEEDED)
