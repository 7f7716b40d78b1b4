import keras
import keras_tuner
import numpy as np
import pytest
from sklearn import metrics as reference

import fastak as ak
from fastak.data import Specs
from fastak.training import Scorer


def scores(head, y, predictions, training_y=None, **arguments):
    spec = head._inspect(y if training_y is None else training_y, "y")
    scorer = Scorer([head], Specs((), (spec,)), **arguments)
    return scorer([spec.encode(y, "y")], [predictions.astype("float32")])


def scorer_for(objective, metrics=None):
    head = ak.ClassificationHead(metrics=metrics)
    return Scorer([head], Specs((), (head._inspect([0, 1], "y"),)), objective)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_class_metrics_are_scikit_learns(classes, seed):
    rng = np.random.default_rng(seed)
    y, counts = (
        rng.integers(0, classes, 200),
        rng.multinomial(16 - classes, np.ones(classes) / classes, 200),
    )
    p = (counts + 1) / 16  # with ties
    truth, ranked = (y, p[:, 1]) if classes == 2 else (np.eye(classes)[y], p)
    expected = {
        "loss": reference.log_loss(y, p),
        "accuracy": reference.accuracy_score(y, p.argmax(1)),
        "balanced_accuracy": reference.balanced_accuracy_score(y, p.argmax(1)),
        "f1": reference.f1_score(y, p.argmax(1), average="binary" if classes == 2 else "macro"),
        "auc": reference.roc_auc_score(truth, ranked),
        "pr_auc": reference.average_precision_score(truth, ranked),
    }
    head = ak.ClassificationHead(metrics=list(expected)[1:])
    assert scores(head, y, p) == pytest.approx(expected, rel=1e-5)


def test_binary_metrics_are_about_pos_label():
    y, p = (
        np.array(["ham", "ham", "ham", "spam"]),
        np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [0.1, 0.9]]),
    )

    def column_mean(y_true, y_pred):
        assert y_pred.shape == (4, 1)
        return keras.ops.mean(y_pred)

    listed = [keras.metrics.Recall(name="recall"), column_mean]
    spam, ham = (
        scores(ak.ClassificationHead(metrics=listed, pos_label=label), y, p)
        for label in (None, "ham")
    )
    assert (spam["recall"], spam["column_mean"]) == pytest.approx((1, 0.625))
    assert (ham["recall"], ham["column_mean"]) == pytest.approx((1 / 3, 0.375))


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        keras.losses.CategoricalCrossentropy(),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    ],
)
def test_every_spelling_of_cross_entropy_agrees(loss):
    y, p = np.array([0, 1, 2]), np.array([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4]])
    assert scores(ak.ClassificationHead(loss=loss), y, p)["loss"] == pytest.approx(
        reference.log_loss(y, p), rel=1e-5
    )


def test_an_unseen_label_counts_as_wrong():
    found = scores(ak.ClassificationHead(), [0, 9], np.array([[1.0, 0], [1, 0]]), training_y=[0, 1])
    assert found["accuracy"] == 0.5
    assert np.isfinite(found["loss"])


def test_regression_scores_are_in_the_targets_units():
    head = ak.RegressionHead(metrics=["mae", "rmse"])
    found = scores(head, [1000.0, 3000.0], np.array([[1030.0], [2960.0]]))
    assert found == pytest.approx({"loss": 1250, "mae": 35, "rmse": 1250**0.5})


def margin(y_true, y_pred):
    return y_pred - y_true


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        ("val_loss", ("loss", "min")),
        ("accuracy", ("accuracy", "max")),
        ("val_auc", ("auc", "max")),
        (keras_tuner.Objective("val_margin", "max"), ("margin", "max")),
    ],
)
def test_objectives(objective, expected):
    scorer = scorer_for(objective, [margin])
    assert (scorer.objective, scorer.direction) == expected


@pytest.mark.parametrize(
    ("objective", "message"),
    [("val_margin", "high or low"), ("val_acuracy", "Did you mean 'accuracy'")],
)
def test_bad_objectives(objective, message):
    with pytest.raises(ValueError, match=message):
        scorer_for(objective, [margin])


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        (ak.ClassificationHead(), "classes"),
        (ak.ClassificationHead(multi_label=True), "tags"),
        (ak.RegressionHead(metrics=["mae", "rmse"]), "numbers"),
    ],
)
def test_the_devices_sums_give_the_hosts_scores(head, kind):
    rng = np.random.default_rng(0)
    y = {
        "classes": rng.integers(0, 3, 50),
        "tags": rng.integers(0, 2, (50, 3)),
        "numbers": rng.normal(5, [1, 10, 100], (50, 3)),
    }[kind]
    spec = head._inspect(y, "y")
    scorer, targets = Scorer([head], Specs((), (spec,))), [spec.encode(y, "y")]
    predictions = [rng.dirichlet([0.5] * 3, 50).astype("float32")]
    sums = keras.ops.convert_to_numpy(scorer.terms(targets, predictions)).sum(axis=0)
    found = scorer.from_sums(sums, scorer.counts(targets))
    assert found == pytest.approx(scorer(targets, predictions), rel=1e-5)


def test_a_metric_that_is_no_mean_is_left_to_the_host():
    scorer = scorer_for("auc")
    assert scorer.from_sums(np.ones(scorer.term_count), np.ones(1)) == {}
