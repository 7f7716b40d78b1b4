import copy

import joblib
import keras
import numpy as np
import pytest
from sklearn import ensemble, multioutput
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastak as ak
from tests.helpers import QUICK, clusters, reviews, run_python, small, stripes

LINEAR = {"max_trials": 1, "models": ["linear"], "seed": 0, "verbose": 0}
HOLDOUT = {"validation_split": 0.25}


def test_each_task_says_what_it_is():
    for family in ("Image", "Text", "StructuredData"):
        assert is_classifier(getattr(ak, f"{family}Classifier")())
        assert is_regressor(getattr(ak, f"{family}Regressor")())


@pytest.mark.slow
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_cross_val_score(scoring):
    model, how = ak.TextClassifier(**LINEAR), {"error_score": "raise", "params": HOLDOUT}
    assert min(cross_val_score(model, *reviews(), cv=2, scoring=scoring, **how)) > 0.95


def test_a_grid_search_over_a_pipeline():
    x, _ = clusters()
    pipeline = make_pipeline(StandardScaler(), ak.StructuredDataRegressor(**LINEAR))
    grid = {"structureddataregressor__models": [["trees"], ["linear"]]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    search.fit(x, x @ [1, 2, 3, 4], structureddataregressor__validation_split=0.25)
    assert search.best_params_ == {"structureddataregressor__models": ["linear"]}
    assert search.score(x, x @ [1, 2, 3, 4]) > 0.99


@pytest.mark.slow
def test_a_fitted_estimator_survives_joblib_into_another_process(classifier, tmp_path):
    joblib.dump((classifier, *stripes()), tmp_path / "model.joblib")
    script = "import joblib, sys; m, x, y = joblib.load(sys.argv[1]); print(m.evaluate(x, y)[0])"
    found = float(run_python("-c", script, tmp_path / "model.joblib"))
    assert found == pytest.approx(classifier.evaluate(*stripes())[0], abs=1e-5)


class Halve(keras.Layer):
    def call(self, x):
        return x / 2


class Halving(ak.Block):
    def build(self, hp, inputs):
        return Halve()(inputs[0])


def test_a_copy_keeps_the_users_layers_and_can_go_on(tmp_path):
    x, y = clusters()
    model = small(Halving()).fit(x, y, **QUICK)
    joblib.dump(model, tmp_path / "model.joblib")
    for twin in (joblib.load(tmp_path / "model.joblib"), copy.deepcopy(model)):
        np.testing.assert_array_equal(twin.predict_proba(x), model.predict_proba(x))
        assert twin.leaderboard().equals(model.leaderboard())
    assert twin.retrain(x, y).score(x, y) > 0.9


@pytest.mark.slow
def test_scikit_learns_ensembles_take_it_as_a_member():
    (x, y), own = clusters(), {"squeeze": True, **LINEAR}
    classifier, regressor = ak.StructuredDataClassifier(**own), ak.StructuredDataRegressor(**own)
    values = x @ [1, 2, 3, 4]
    for model, targets in (
        (ensemble.VotingClassifier([("a", classifier)]), y),
        (ensemble.StackingClassifier([("a", classifier)], cv=2), y),
        (multioutput.MultiOutputClassifier(classifier), np.c_[y, y == 1]),
        (ensemble.VotingRegressor([("a", regressor)]), values),
        (ensemble.StackingRegressor([("a", regressor)], cv=2), values),
        (multioutput.MultiOutputRegressor(regressor), np.c_[values, -values]),
    ):
        assert model.fit(x, targets).predict(x).shape == targets.shape
        assert model.score(x, targets) > 0.95


_WORDING = "fastak refuses this too, in its own words"
_SPLIT = "weights affect training, and not the split or the scores"
# docs/fitting.md gives these reasons.
EXCEPTIONS = {
    "check_n_features_in_after_fitting": _WORDING,
    "check_complex_data": _WORDING,
    "check_estimators_empty_data_messages": _WORDING,
    "check_classifiers_regression_target": _WORDING,
    "check_fit2d_1sample": _WORDING,
    "check_fit2d_predict1d": _WORDING,
    "check_requires_y_none": _WORDING,
    "check_sample_weight_equivalence_on_dense_data": _SPLIT,
    "check_sample_weight_equivalence_on_sparse_data": _SPLIT,
    "check_supervised_y_2d": "a column of targets is as good as a vector, so there is no warning",
    "check_fit1d": "a vector is a table of one column",
    "check_regressor_multioutput": "predictions are float32",
    "check_parameters_default_constructible": "the default project_name is a subclass of str",
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # of the tiny and random data
@pytest.mark.parametrize("kind", [ak.StructuredDataClassifier, ak.StructuredDataRegressor])
@pytest.mark.nightly
def test_scikit_learns_estimator_checks(kind):
    found = check_estimator(
        kind(squeeze=True, **LINEAR), expected_failed_checks=EXCEPTIONS, on_skip=None
    )
    assert sum(check["status"] == "passed" for check in found) > 35
