"""Layers that learn from targets without gradients."""

import lightgbm
import numpy as np
import pytest
from scipy import special
from sklearn import linear_model

import fastak as ak
from fastak.layers._estimators import _regression
from fastak.layers._estimators._base import FitData
from fastak.layers._estimators._forest import Forest
from fastak.layers._estimators._linear import Linear
from tests.helpers import numpy

SETTINGS = {"max_depth": 5, "num_leaves": 12, "learning_rate": 0.3, "min_data_in_leaf": 3}


def gradient_free(layer, inputs, targets, weights=None, **data):
    layer.build({name: (None, x.shape[1]) for name, x in inputs.items()})
    weights = np.ones(len(targets), "float32") if weights is None else weights
    layer.fit_targets(
        FitData(lambda: iter([dict(inputs)]), weights, targets.astype("float32"), **data)
    )
    return layer


def table(rows=600):
    rng = np.random.default_rng(0)
    numbers, ids = rng.normal(size=(rows, 3)).astype("float32"), rng.integers(0, 33, (rows, 1))
    numbers[rng.random(rows) < 0.2, 0] = np.nan
    signal = (
        np.nan_to_num(numbers[:, 0], nan=2) + numbers[:, 1] + 3 * np.isin(ids[:, 0], (0, 7, 32))
    )
    return {"numbers": numbers, "ids": ids.astype("int32")}, signal + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize(
    ("task", "units"), [("classes", 2), ("classes", 3), ("flags", 2), ("values", 2)]
)
def test_the_forest_gives_what_lightgbm_gives(task, units, monkeypatch):
    inputs, signal = table()
    targets = {
        "classes": np.digitize(signal, [0, 2][: units - 1]),
        "flags": signal[:, None] > [0, 2],
        "values": np.c_[signal, signal**2],
    }[task]
    grown, to_string = [], lightgbm.Booster.model_to_string

    def noted(booster, num_iteration=None):
        grown.append((booster, num_iteration))
        return to_string(booster, num_iteration)

    monkeypatch.setattr(lightgbm.Booster, "model_to_string", noted)
    layer = gradient_free(Forest(units, task, [32], SETTINGS), inputs, targets, num_validation=100)
    x = np.c_[inputs["numbers"], inputs["ids"]].astype("float32")
    wanted = np.column_stack(
        [b.predict(x, num_iteration=n, raw_score=True) for b, n in list(grown)]
    )
    assert wanted.std() > 0.5
    found = numpy(layer(inputs))[:, -wanted.shape[1] :] - numpy(layer.bias)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "cores", "variable", "threads"),
    [(50, 64, None, 1), (250, 64, None, 3), (250, 2, None, 2), (250, 64, "2", 0), (50, 64, "2", 1)],
)
def test_trees_get_no_more_threads_than_the_table_needs_or_the_process_may_use(
    columns, cores, variable, threads, monkeypatch
):
    monkeypatch.setattr("fastak.layers._estimators._lightgbm.free_cores", lambda: cores)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if variable:
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
    asked, booster = [], lightgbm.Booster

    def noted(parameters, rows):
        asked.append(parameters["num_threads"])
        return booster(parameters, rows)

    monkeypatch.setattr(lightgbm, "Booster", noted)
    inputs = {"numbers": np.random.default_rng(0).integers(0, 3, (1100, columns)).astype("float32")}
    layer = Forest(1, "values", [], SETTINGS)
    gradient_free(layer, inputs, inputs["numbers"][:, :1], num_validation=100, deadline=0)
    assert asked == [threads]


def test_no_split_depends_on_the_last_bits_of_a_computed_column():
    noise = np.arange(400) % 2
    numbers = np.where(noise, np.nextafter(np.float32(0.3), 1), np.float32(0.3))[:, None]
    for inexact, answers in ((0, 2), (1, 1)):
        layer = Forest(1, "values", [], SETTINGS, inexact=inexact)
        gradient_free(layer, {"numbers": numbers}, noise[:, None], num_validation=100)
        # The same leaves may be summed in another order in another row.
        assert len(np.unique(numpy(layer({"numbers": numbers})).round(5))) == answers


def test_many_categories_are_learned_without_learning_their_noise():
    rng = np.random.default_rng(0)
    ids, effects = rng.integers(1, [100, 1000], (3000, 2)).astype("int32"), rng.normal(size=100)
    targets = (effects[ids[:, 0]] + rng.normal(0, 0.5, 3000))[:, None]
    layer = Forest(1, "values", [100, 1000], SETTINGS)
    gradient_free(layer, {"ids": ids[:2000]}, targets[:2000])
    found = numpy(layer({"ids": ids[2000:]}))[:, 0]
    assert np.corrcoef(found, effects[ids[2000:, 0]])[0, 1] > 0.95


def test_a_forest_keeps_to_its_room_and_gives_a_model_when_time_is_up(monkeypatch):
    monkeypatch.setattr("fastak.layers._estimators._base._GRACE_SECONDS", 1000)
    inputs, signal = table()
    free, tight, late = (
        gradient_free(Forest(1, "values", [32], SETTINGS), inputs, signal[:, None], **limit)
        for limit in ({}, {"parameter_budget": 400}, {"deadline": 0.0})
    )
    assert 200 < tight.count_params() <= 410 < free.count_params()
    assert late.roots.shape == (1, 10)


@pytest.mark.parametrize("contrast", [False, True])
def test_the_linear_layer_computes_what_it_was_solved_for(contrast, monkeypatch):
    from scipy import sparse

    from fastak.layers._estimators import _regression

    rng, seen, fit = np.random.default_rng(0), [], _regression.fit
    words = rng.integers(0, 60, (400, 8)).astype("int32")  # with repeats, and 0 as padding
    inputs = {"dense": rng.normal(size=(400, 2)).astype("float32"), "ids": words[:, :1] % 4}
    inputs |= {"words": words, "more": words[:, ::-1] // 2}
    labels = np.where((words == 5).any(1) | (words == 6).any(1), 2, inputs["dense"][:, 0] > 0)
    monkeypatch.setattr(_regression, "fit", lambda *both: seen.append(both[0]) or fit(*both))
    layer = gradient_free(Linear(3, "classes", [3], contrast), inputs, labels, num_validation=100)

    found = numpy(layer(inputs))
    wanted = sparse.hstack(seen[0].parts) @ numpy(layer.kernel)[:-1] + numpy(layer.bias)
    np.testing.assert_allclose(found, wanted, atol=1e-3)
    assert (found.argmax(1) == labels)[300:].mean() > 0.9


@pytest.mark.parametrize("kind", ["forest", "linear"])
def test_weights_count(kind):
    labels, x = np.arange(200) % 2, np.zeros((200, 1), "float32")
    layer = Forest(2, "classes", [], SETTINGS) if kind == "forest" else Linear(2, "classes")
    inputs = {"numbers" if kind == "forest" else "dense": x}
    gradient_free(layer, inputs, labels, np.where(labels, 1.5, 0.5).astype("float32"))
    assert numpy(layer(inputs))[0] == pytest.approx([0, np.log(3)], abs=0.05)


@pytest.mark.parametrize("width", [12, 300])
@pytest.mark.parametrize("task", ["classes", "values"])
def test_a_dense_linear_model_is_scikit_learns_with_few_columns_or_few_rows(
    task, width, monkeypatch
):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(150, width)) * rng.uniform(0.2, 2, width)).astype("float32")
    signal = x[:, :4] + rng.normal(0, 0.5, (150, 4))
    signal = (signal - signal[:120].mean(0)) / signal[:120].std(0)
    targets = signal.argmax(1) if task == "classes" else signal
    monkeypatch.setattr(_regression, "_PENALTIES", (30.0,))
    layer = gradient_free(Linear(4, task), {"dense": x}, targets, num_validation=30)
    found = numpy(layer({"dense": x}))
    if task == "classes":
        peer = linear_model.LogisticRegression(C=1 / 30, tol=1e-8).fit(x[:120], targets[:120])
        np.testing.assert_allclose(special.softmax(found, axis=1), peer.predict_proba(x), atol=0.01)
    else:
        peer = linear_model.Ridge(30).fit(x[:120], targets[:120])
        np.testing.assert_allclose(found, peer.predict(x), atol=0.01)


def test_hundreds_of_classes_of_a_few_rows_are_told_apart():
    rng, y = np.random.default_rng(0), np.arange(1500) % 300
    x = rng.normal(size=(300, 12))[y] + 0.3 * rng.normal(size=(1500, 12))
    model = ak.StructuredDataClassifier(models=["linear"], max_trials=1, seed=0, verbose=0)
    loss, accuracy = model.fit(x[:1200], y[:1200], validation_split=0.2).evaluate(
        x[1200:], y[1200:]
    )
    assert accuracy > 0.95
    assert loss < 0.2


def test_trees_keep_the_telling_columns_of_a_wide_table(monkeypatch):
    monkeypatch.setattr("fastak.layers._estimators._forest._MIN_COLUMNS", 6)
    monkeypatch.setattr("fastak.layers._estimators._forest._COLUMNS_PER_SECOND", 1e-9)
    x = np.random.default_rng(0).normal(size=(900, 60))
    y = x[:, 17] + 2 * np.abs(x[:, 41])
    model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, time_limit=999, verbose=0)
    assert model.fit(x[:700], y[:700], validation_split=0.2).score(x[700:], y[700:]) > 0.9
