"""AutoKeras's names, arguments and option strings."""

import functools
import inspect
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest
from keras_tuner.engine import hyperparameters as hps

import fastak as ak
from tests.helpers import QUICK, clusters, numpy, reviews, small, stripes, trainer_for, trials_of

ADDED = ("self", "strings")  # export_model had no argument
TABLE = Path(__file__).with_name("autokeras.txt").read_text().splitlines()


@pytest.mark.parametrize("row", [r for r in TABLE if r[0] != "#"], ids=lambda row: row.split()[0])
def test_the_signature_starts_as_autokeras_does(row):
    (name, *ordered), gone = (part.split() for part in row.partition("gone:")[::2])
    found = inspect.signature(functools.reduce(getattr, name.split("."), ak)).parameters
    positional = [p.name for p in found.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [argument for argument in positional if argument not in ADDED] == ordered
    assert found.keys() >= set(gone)


def test_the_old_spellings():
    assert ak.task.ImageClassifier(name="digits").project_name == "digits"
    assert ak.EmbeddingBlock(dropout_rate=0.5).dropout == 0.5
    assert ak.ClassificationHead(dropout_rate=0.1, name="head").name == "head"
    assert small(name="old").get_params()["project_name"] == "old"
    with pytest.raises(TypeError, match="old name of dropout"):
        ak.DenseBlock(dropout=0.1, dropout_rate=0.2)
    task = ak.TextRegressor()
    assert (type(task.inputs[0]), type(task.outputs[0])) == (ak.TextInput, ak.Node)


def test_a_passed_on_keyword_is_taken_if_it_changes_nothing(classifier):
    model = small(max_retries_per_trial=0, executions_per_trial=1, hyperparameters=None)
    assert model.fit(*clusters(), shuffle=True, initial_epoch=0, **QUICK).score(*clusters()) > 0.9
    assert classifier.predict(stripes()[0], callbacks=None, verbose="auto").shape == (96, 1)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: small(hyperparameters=keras_tuner.HyperParameters()), "to the block"),
        (lambda: ak.TextClassifier(max_retries_per_trial=2), "would fail again"),
        (lambda: ak.ImageClassifier(tuner="hyperband", max_epochs=9), "Pass epochs= to fit"),
        (lambda: small(metrics=["auc"]), "each head"),
        (lambda: ak.ImageRegressor().fit(shuffle=False), "always shuffled"),
        (lambda: small().evaluate(None, sample_weight=np.ones(3)), "training only"),
        (lambda: ak.ImageBlock(seed=1), "seed to the estimator"),
        (lambda: ak.Hyperband(max_epochs=9), "pass the class as tuner="),
    ],
)
def test_or_else_refused_with_the_reason(call, reason):
    with pytest.raises(TypeError, match=reason):
        call()


IMAGES, SEQUENCES = stripes(12, (8, 8, 3))[0], np.ones((12, 6, 2))
FRAME, TEXTS = pd.DataFrame({"a": np.arange(12.0) % 5, "b": list("xy") * 6}), reviews(12)[0]
TAKES = {
    ak.ConvBlock: IMAGES,
    ak.DenseBlock: FRAME,
    ak.Embedding: TEXTS,
    ak.ImageAugmentation: IMAGES,
    ak.ImageBlock: IMAGES,
    ak.RNNBlock: SEQUENCES,
    ak.ResNetBlock: IMAGES,
    ak.SpatialReduction: IMAGES,
    ak.StructuredDataBlock: FRAME,
    ak.TemporalReduction: SEQUENCES,
    ak.TextBlock: TEXTS,
    ak.TextToNgramVector: TEXTS,
    ak.Transformer: TEXTS,
}
STRINGS = {"layer_type": "gru", "version": "v2", "reduction_type": "global_max"}


def node_for(x):
    kinds = {id(IMAGES): ak.ImageInput, id(FRAME): ak.StructuredDataInput, id(TEXTS): ak.TextInput}
    return kinds.get(id(x), ak.Input)()


def described(blocks, *xs):
    """The default candidate of `blocks`, a function from the inputs to the head's input."""
    nodes = [node_for(x) for x in xs]
    model = ak.AutoModel(nodes, ak.ClassificationHead()(blocks(*nodes)))
    description = trainer_for(model, xs if xs[1:] else xs[0], np.arange(12) % 2).problem.describe(
        {}
    )
    if description.error:
        raise description.error
    return description


@pytest.mark.parametrize("kind", TAKES, ids=lambda kind: kind.__name__)
def test_every_searched_argument_takes_a_hyperparameter(kind):
    given = {}
    for name, parameter in inspect.signature(kind).parameters.items():
        string = STRINGS.get(name, "rnn" if kind is ak.TextBlock else "mlp")
        given |= {
            "Int": {name: hps.Int("any", 2, 3)},
            "Float": {name: hps.Float("any", 0.1, 0.2)},
            "Bool": {name: hps.Boolean("any")},
            "Str": {name: hps.Choice("any", [string])},
            "Pretrained": {name: hps.Fixed("any", False)},
        }.get(parameter.annotation.split()[0], {})
    if kind is ak.ImageBlock:
        given["block_type"] = hps.Choice("any", ["resnet"])
    values = described(kind(**given, name="block"), TAKES[kind]).values
    own = {name.replace("mlp/", ""): value for name, value in values.items()}
    assert [own[f"block/{name}"] for name in given] == [hp.default for hp in given.values()]


def test_a_hyperparameter_is_checked_and_then_searched():
    with pytest.raises(ValueError, match="merge_type='sum'"):
        ak.Merge(hps.Choice("type", ["add", "sum"]))
    with pytest.raises(ValueError, match="learning_rate must be"):
        small(learning_rate=hps.Float("rate", -1, 1)).fit(*clusters())
    block = ak.DenseBlock(1, hps.Choice("units", [3, 5]), False, 0.0)
    rates = hps.Choice("rate", [0.03, 0.06])
    model = small(block, learning_rate=rates, optimizer=hps.Fixed("o", "sgd"), max_trials=4)
    trials = trials_of(model.set_params(tuner="random").fit(*clusters(), **QUICK))
    assert set(trials["dense_block/num_units"]) <= {3, 5}
    assert set(trials["learning_rate"]) == {0.03, 0.06}


@pytest.mark.parametrize(
    ("blocks", "xs"),
    [
        (lambda t: ak.RNNBlock()(t), [TEXTS]),
        (lambda t: ak.DenseBlock()(t), [TEXTS]),
        (
            lambda t: ak.ConvBlock(separable=True)(ak.Embedding()(ak.TextToIntSequence()(t))),
            [TEXTS],
        ),
        (lambda *nodes: ak.Merge("add")(nodes), [TEXTS, IMAGES, FRAME, SEQUENCES]),
        (lambda i: ak.Merge()([ak.ResNetBlock()(i), ak.ImageBlock("vanilla")(i)]), [IMAGES]),
    ],
)
def test_any_input_feeds_any_block_that_makes_sense(blocks, xs):
    assert described(blocks, *xs).parameters > 0


def test_a_wrong_rank_names_the_block_and_what_it_got():
    for block in (ak.ResNetBlock(name="odd"), ak.ConvBlock(name="odd"), ak.RNNBlock(name="odd")):
        with pytest.raises(ValueError, match=rf"{type(block).__name__} 'odd' .* \(None, 4\)"):
            small(block).fit(*clusters())


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("sparse", ["", "sparse_"])
def test_either_cross_entropy_works_with_either_form_of_label(one_hot, sparse):
    x, y = clusters()
    name = f"{sparse}categorical_crossentropy"
    head = ak.ClassificationHead(
        loss=getattr(keras.losses, name), metrics=[name, keras.metrics.CategoricalAccuracy()]
    )
    labels = np.eye(3)[y] if one_hot else y
    model = small(head=head).fit(x, labels, **QUICK)
    expected = -np.log(model.predict_proba(x)[np.arange(len(y)), y]).mean()
    np.testing.assert_allclose(model.evaluate(x, labels), [expected, expected, 1], atol=1e-5)


def test_a_sample_may_lack_some_of_num_classes():
    x, y = clusters()
    model = small(head=ak.ClassificationHead(num_classes=5)).fit(x, 2 * y, **QUICK)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(model.predict(x).ravel(), 2 * y)
    with pytest.raises(ValueError, match="num_classes=5, but y holds 3"):
        model.fit(x, 3 * y)


def test_the_tuner_has_kerastuners_methods(capsys, tmp_path):
    x, y = clusters()
    model = small(max_trials=3, ensemble=False)
    with pytest.raises(ValueError, match="Call fit"):
        model.tuner.get_best_models()
    tuner, board = model.fit(x, y, **QUICK).tuner, model.leaderboard()
    best = tuner.get_best_hyperparameters(2)
    assert [hp.get("small/units") for hp in best] == list(board["small/units"][:2])
    assert tuner.oracle.get_best_trials()[0].score == board["score"][0]
    first, *others = tuner.get_best_models(9)
    np.testing.assert_allclose(numpy(first(x)), model.predict_proba(x), atol=1e-5)
    assert [other.count_params() for other in others] == list(board["parameters"][1:3])
    tuner.results_summary(1)
    tuner.search_space_summary()
    output = capsys.readouterr().out
    assert f"Trial {board['trial'][0]}: {board['score'][0]:.6g}" in output
    assert "small/units (Choice): {'default': 8, 'values': [8, 16]}" in output
    model.save(tmp_path / "model")
    assert ak.load(tmp_path / "model").tuner.get_best_hyperparameters()[0].values == best[0].values
