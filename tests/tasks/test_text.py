import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.backend import framework
from fastak.training import TrainRequest
from tests.helpers import as_bytes, reviews, trainer_for

HOLDOUT = {"validation_split": 0.25}


def classifier(**arguments):
    return ak.TextClassifier(**{"max_trials": 1, "seed": 0, "verbose": 0} | arguments)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(*reviews(), **HOLDOUT)


def test_the_linear_model_comes_first_and_reads_any_script(fitted):
    assert fitted.leaderboard()["text_block/block_type"][0] == "linear"
    assert fitted.score(*reviews(seed=1)) == 1
    asked = ["GREAT film", "这个很好吃啊", "👍", "Ужасно", "真难吃", "awful!!"]
    assert fitted.predict(asked)[:, 0].tolist() == ["good"] * 3 + ["bad"] * 3


def test_every_form_of_texts_gives_the_same_answers(fitted):
    texts = ["great", "naïve 难吃", "", "awful " * 10_000]
    wanted = fitted.predict_proba(texts)
    forms = [
        [text.encode() for text in texts],
        np.array(texts),
        np.array(texts, object)[:, None],
        pd.Series(texts, [7, 5, 3, 1], "string[pyarrow]"),
        pd.DataFrame({"text": texts}),
        ["great", "nai\u0308ve 难吃", None, "awful " * 100],
        ["great", "naïve 难吃", np.nan, "awful " * 100 + "great " * 1000],
    ]
    for form in forms:
        np.testing.assert_allclose(fitted.predict_proba(form), wanted, atol=1e-6)


def test_a_file_is_read_like_a_table_and_max_length_cuts(tmp_path):
    texts, labels = reviews()
    pd.DataFrame({"label": labels, "review": texts}).to_csv(tmp_path / "a.csv", index=False)
    model = classifier(max_length=200).fit(tmp_path / "a.csv", "label", **HOLDOUT)
    assert model.evaluate(tmp_path / "a.csv", "label")[1] == 1
    late, cut, plain = model.predict_proba(
        ["x" * n + end for n, end in [(190, " great"), (200, " great"), (200, "")]]
    )
    assert late[1] > cut[1] == plain[1]


@pytest.mark.parametrize("family", ["cnn", "rnn", "transformer"])
@pytest.mark.slow
def test_the_networks_learn_without_cudnn(family):
    texts, labels = reviews()
    texts[:8] = ["", None] * 4
    trainer = trainer_for(classifier(), texts, labels, kernels="generic")
    result = trainer.run(
        TrainRequest({"text_block/block_type": family}, trainer.problem.dataset.folds, epochs=50)
    )
    assert result.scores["accuracy"] > 0.9
    (compiled,) = trainer.programs.models.values()
    assert not framework.cudnn_operations(compiled.model, as_bytes(["a"]))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", r"pass \[x\]"),
        ([1.5, 2.5], "must hold strings"),
        ([["a", "b"], ["c", "d"]], "one text a row"),
        ([b"fine", b"\xff\xfe"], "row 1"),
        (["", None], "empty or missing"),
    ],
)
def test_bad_texts_are_refused(texts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        classifier().fit(texts, [0, 1])


def test_word_ids_are_not_taken_for_numbers():
    node = ak.TextInput()
    model = ak.AutoModel(
        node, ak.ClassificationHead()(ak.DenseBlock()(ak.TextToIntSequence()(node))), verbose=0
    )
    with pytest.raises(ValueError, match="DenseBlock.*Put a TextBlock"):
        model.fit(*reviews())
    with pytest.raises(ValueError, match="none are downloaded"):
        ak.Embedding(pretraining="glove")
