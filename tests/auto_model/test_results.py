"""What a fitted estimator tells about itself, and the arguments that shape its answers."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics, model_selection

import fastak as ak
from fastak.training.metrics._threshold import best_threshold
from tests.helpers import QUICK, clusters, reviews, small, stripes

LINEAR = {"max_trials": 1, "models": ["linear"], "seed": 0, "verbose": 0}
HOLDOUT = {"validation_split": 0.25}


def customers(rows=600, seed=0):
    """One in seven leaves, which `calls` and `plan` tell in part."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"noise": rng.normal(size=rows), "calls": rng.normal(size=rows)})
    x = x.assign(town=rng.choice(list("abc"), rows), plan=rng.choice(["day", "year"], rows), one=1)
    logits = 1.5 * x["calls"] + 1.5 * (x["plan"] == "day") - 3.3 + rng.logistic(size=rows)
    return x.assign(left=np.where(logits > 0, "yes", "no"))


@pytest.fixture(scope="module")
def churn():
    model = ak.StructuredDataClassifier(objective="f1", threshold="auto", squeeze=True, **LINEAR)
    return model.fit(customers(), "left", folds=3)


def test_validation_predictions_are_out_of_fold_and_give_the_leaderboards_score(churn):
    rows = churn.validation_predictions()
    assert list(rows) == ["actual", "predicted", "loss", "p_no", "p_yes"]
    assert list(rows.index) == list(range(600))
    assert list(rows["actual"]) == list(customers()["left"])
    own = np.where(rows["actual"] == "yes", rows["p_yes"], rows["p_no"])
    np.testing.assert_allclose(rows["loss"], -np.log(own), atol=1e-6)
    f1 = metrics.f1_score(rows["actual"], rows["predicted"], pos_label="yes")
    assert f1 == pytest.approx(churn.leaderboard(short=True)["f1"][0])


def test_an_automatic_threshold_is_the_best_and_is_saved(churn, tmp_path):
    rows, new = churn.validation_predictions(), customers(200, 1)
    scores = [
        metrics.f1_score(rows["actual"] == "yes", rows["p_yes"] > threshold)
        for threshold in (churn.threshold_, 0.5, *np.linspace(0.05, 0.6, 12))
    ]
    assert scores[0] > scores[1]
    assert scores[0] >= max(scores) - 0.005
    churn.save(tmp_path / "model")
    loaded = ak.load(tmp_path / "model")
    expected = np.where(loaded.predict_proba(new)[:, 1] > churn.threshold_, "yes", "no")
    assert list(loaded.predict(new)) == list(expected)
    with pytest.raises(ValueError, match="not saved"):
        loaded.validation_predictions()


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("f1", metrics.f1_score),
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("f1_macro", lambda *pair: metrics.f1_score(*pair, average="macro")),
    ],
)
def test_the_best_threshold_is_the_one_that_trying_all_finds(name, score):
    rng = np.random.default_rng(0)
    chances = rng.random(60).round(1).astype("float32")
    truth = rng.random(60) < chances**2
    found = best_threshold(name, truth[:, None], chances[:, None])
    assert score(truth, chances > found) == max(score(truth, chances > t) for t in set(chances))


def churn_or_stay():
    table = customers(200)
    return table.assign(left=table["left"].map({"yes": "churn", "no": "stay"}))


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("churn", "stay", "churn"),
        ("yes", "no", "yes"),
        (-1, 1, -1),
        (0, 1, 1),
        (False, True, True),
        ("0", "1", "1"),
    ],
)
def test_the_positive_class_is_1_or_true_or_else_the_rare_one(rare, common, positive, tmp_path):
    table = churn_or_stay()
    y = np.where(table.pop("left") == "churn", rare, common)
    model = ak.StructuredDataClassifier(objective="f1", threshold="auto", **LINEAR)
    model.fit(table, y, **HOLDOUT).save(tmp_path / "model")
    for own in (model, ak.load(tmp_path / "model")):
        assert own.pos_label_ == positive
        wanted = metrics.f1_score(y, own.predict(table), pos_label=positive)
        assert own.evaluate(table, y, metrics=["f1"])[1] == pytest.approx(wanted)


def test_a_named_positive_class_wins_and_retraining_keeps_the_one_that_was_found():
    table = churn_or_stay()
    model = ak.StructuredDataClassifier(pos_label="stay", **LINEAR).fit(table, "left", **HOLDOUT)
    assert model.pos_label_ == "stay"
    model.set_params(pos_label=None).fit(table, "left", **HOLDOUT)
    swapped = table["left"].map({"stay": "churn", "churn": "stay"})
    assert model.retrain(table.assign(left=swapped), "left").pos_label_ == "churn"


def test_feature_importance_is_by_the_users_columns(churn):
    table = churn.feature_importance(customers(1500, 1), "left").set_index("column")
    assert list(table.index[:2]) == ["calls", "plan"]
    assert table.loc[["noise", "town"], "importance"].abs().max() < 0.03
    assert tuple(table.loc["one"]) == (0, 0)
    assert list(churn.feature_names_in_) == ["noise", "calls", "town", "plan", "one"]
    assert churn.n_features_in_ == 5


def test_evaluate_takes_other_metrics_by_scikit_learns_names(churn):
    new = customers(300, 1).assign(weight=np.arange(300) % 3)
    names = ["neg_log_loss", "roc_auc", "average_precision", "f1_macro"]
    found = churn.evaluate(new, "left", metrics=names, return_dict=True)
    truth, chances = new["left"] == "yes", churn.predict_proba(new)[:, 1]
    expected = [
        -metrics.log_loss(truth, chances),
        metrics.roc_auc_score(truth, chances),
        metrics.average_precision_score(truth, chances),
        metrics.f1_score(new["left"], churn.predict(new), average="macro"),
    ]
    assert [found[name] for name in names] == pytest.approx(expected, abs=1e-5)
    weighted = metrics.accuracy_score(new["left"], churn.predict(new), sample_weight=new["weight"])
    assert churn.score(new, "left", "weight") == pytest.approx(weighted)
    assert churn.score(new, "left", new["weight"]) == pytest.approx(weighted)


def test_plot_errors_counts_the_confusions_and_shows_the_worst_images(churn, classifier):
    rows, (axes,) = churn.validation_predictions(), churn.plot_errors().axes
    counts = metrics.confusion_matrix(rows["actual"], rows["predicted"])
    assert [int(text.get_text()) for text in axes.texts] == list(counts.ravel())
    worst = classifier.validation_predictions()["loss"].idxmax()
    first = classifier.plot_errors().axes[1]
    assert first.get_title().startswith(f"row {worst}\n")
    assert (
        np.corrcoef(first.images[0].get_array().ravel(), stripes()[0][worst].ravel())[0, 1] > 0.999
    )
    with pytest.raises(ValueError, match="takes images"):
        classifier.feature_importance(*stripes())


def prices(rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.uniform(1, 10, rows)
    return size[:, None], size * rng.lognormal(0, 0.3, rows)


def test_quantiles_cover_small_and_large_values_alike(tmp_path):
    model = ak.StructuredDataRegressor(quantiles=[0.9, 0.1], objective="rmsle", **LINEAR)
    model.fit(*prices(1000, 0), validation_data=prices(1500, 1)).save(tmp_path / "model")
    rows, (x, y) = model.validation_predictions(), prices(4000, 2)
    np.testing.assert_allclose(rows["actual"], prices(1500, 1)[1][rows.index], 1e-6)
    error = metrics.root_mean_squared_log_error(rows["actual"], rows["predicted"])
    assert model.leaderboard()["score"][0] == pytest.approx(error, 1e-4)
    bands = ak.load(tmp_path / "model").predict_quantiles(x)
    assert bands.shape == (4000, 1, 2)
    inside = (bands[:, 0, 0] <= y) & (y <= bands[:, 0, 1])
    assert [inside[x[:, 0] < 4].mean(), inside[x[:, 0] > 7].mean()] == pytest.approx(
        [0.8] * 2, abs=0.05
    )
    assert model.plot_errors().axes[0].get_title().startswith("RMSE")
    with pytest.raises(ValueError, match="rmsle takes logarithms, but y goes down to -"):
        model.fit(x, y - 2)


def test_only_a_target_that_is_never_negative_has_no_quantile_below_zero():
    x = np.random.default_rng(0).normal(size=(400, 1))
    counts = np.random.default_rng(1).poisson(np.exp(x[:, 0] - 1))
    y = np.c_[counts, counts - 0.5, counts - 1.7e9]
    model = ak.StructuredDataRegressor(quantiles=[0.1, 0.9], **LINEAR).fit(x, y, **HOLDOUT)
    lowest = model.predict_quantiles(x).min(axis=(0, 2))
    assert lowest[0] == 0
    assert lowest[1] < -0.5
    assert lowest[2] < -1.7e9


def test_one_row_may_be_a_series_but_gives_no_importances(churn):
    new = customers(3, 1)
    expected = churn.predict_proba(new[1:2])
    np.testing.assert_array_equal(churn.predict_proba(new.iloc[1]), expected)
    np.testing.assert_array_equal(churn.predict_proba(new.iloc[1].drop("left")[::-1]), expected)
    with pytest.raises(ValueError, match="has only one"):
        churn.feature_importance(new[:1], "left")


@pytest.mark.filterwarnings("ignore:Dropped 1 of")
def test_a_splitter_decides_the_folds():
    x, y = prices(90, 0)
    model = ak.StructuredDataRegressor(**LINEAR)
    model.fit(x, np.where(np.arange(90) == 70, np.nan, y), folds=model_selection.TimeSeriesSplit(2))
    assert list(model.validation_predictions().index) == [*range(30, 70), *range(71, 90)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": "5"}, "a number, or a splitter"),
        ({"folds": 3, **HOLDOUT}, "folds and validation_split"),
        ({"folds": 4, "groups": np.arange(90) % 3}, "only 3 groups"),
        ({"folds": model_selection.KFold(), "groups": np.arange(90) % 9}, "same group"),
        ({"folds": model_selection.GroupKFold()}, "cannot split"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_folds_are_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ak.StructuredDataRegressor(**LINEAR).fit(*prices(90, 0), **given)


def test_a_column_may_hold_the_weights_and_a_matrix_may_be_sparse():
    table = customers(200).assign(weight=lambda t: np.where(t["left"] == "yes", 6, 1))
    named, given = (ak.StructuredDataClassifier(**LINEAR) for _ in range(2))
    named.fit(table, "left", sample_weight="weight", **HOLDOUT)
    given.fit(table.drop(columns="weight"), "left", sample_weight=table["weight"], **HOLDOUT)
    np.testing.assert_array_equal(named.predict_proba(table), given.predict_proba(table))
    x, y = clusters()
    assert given.fit(sparse.csr_matrix(x), y, **HOLDOUT).score(sparse.coo_array(x), y) > 0.95
    assert not hasattr(given, "feature_names_in_")


def test_a_text_task_takes_one_column_of_a_table(tmp_path):
    texts, labels = reviews()
    table = pd.DataFrame({"id": range(160), "review": texts, "mood": labels})
    table.to_csv(file := tmp_path / "reviews.csv", index=False)
    model = ak.TextClassifier(text_column="review", **LINEAR).fit(file, "mood", **HOLDOUT)
    assert model.score(table, "mood") == model.score(texts, labels) > 0.95
    with pytest.raises(ValueError, match="text_column="):
        ak.TextClassifier().fit(file, "mood")


@pytest.mark.parametrize("family", ["linear", "mlp"])
def test_a_row_that_lacks_one_heads_target_trains_the_other(family):
    x, classes = clusters(240)
    sizes, is_even = 100 * x[:, 0].astype(float), np.arange(240) % 2 == 0
    heads = [ak.ClassificationHead(name="kind"), ak.RegressionHead(loss_weight=3, name="size")]
    model = ak.AutoModel(ak.StructuredDataInput(), heads, **LINEAR | {"models": [family]})
    y = [np.where(is_even, classes, np.nan), np.where(is_even, np.nan, sizes)]
    model.fit(x[:160], [own[:160] for own in y], validation_data=(x[160:], [o[160:] for o in y]))
    assert model.score(x, [classes, sizes]) > 0.95
    scores = model.evaluate(x[160:], [own[160:] for own in y], return_dict=True)
    assert scores["loss"] == pytest.approx(scores["kind_loss"] + 3 * scores["size_loss"])
    assert min(model.history["val_size_loss"]) == pytest.approx(scores["size_loss"], rel=0.2)
    kinds, values = model.validation_predictions()
    assert (list(kinds.index), list(values.index)) == ([*range(0, 80, 2)], [*range(1, 80, 2)])


def test_loss_weight_decides_which_head_a_narrow_network_serves():
    x = np.random.default_rng(0).normal(size=(400, 2))
    errors = []
    for weight in (20, 0.05):
        trunk = Narrow()(node := ak.Input())
        heads = [ak.RegressionHead(loss_weight=weight)(trunk), ak.RegressionHead()(trunk)]
        model = ak.AutoModel(node, heads, max_trials=1, seed=0, verbose=0, learning_rate=0.05)
        first = model.fit(x, list(x.T), epochs=20, **HOLDOUT).predict(x)[0]
        errors.append(np.square(first[:, 0] - x[:, 0]).mean())
    assert errors[0] < 0.1 < 0.8 < errors[1]
    with pytest.raises(ValueError, match="only one"):
        small(head=ak.RegressionHead(loss_weight=2)).fit(x, x, **QUICK)


class Narrow(ak.Block):
    def build(self, hp, inputs):
        return keras.layers.Dense(1)(inputs[0])
