import json
import shutil
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import fastak as ak
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.blocks.pretrained import _hub
from fastak.blocks.pretrained._text_encoders import TextCheckpoint
from fastak.data import shuffled_batches
from fastak.data.specs._language import language_of
from fastak.training.device._feature_cache import FeatureCache
from tests.checkpoints import checkpoint
from tests.helpers import (
    as_bytes,
    numpy,
    only_tensorflow,
    real_data,
    reviews,
    trainer_for,
    trials_of,
)

TEXTS, LABELS = reviews()
ENGLISH = [
    f"{text} for the {'xyz'[n % 3] * (n % 9 + 1)}{'q' * (n // 9)}"
    for n, text in enumerate(["awful", "great"] * 40)
]
ONE = {"max_trials": 1, "seed": 0, "verbose": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return checkpoint(tmp_path_factory.mktemp("checkpoint"))


def built(texts, **arguments):
    problem = trainer_for(ak.TextClassifier(**arguments), texts, np.arange(len(texts)) % 2).problem
    return problem.graph.build(fixed_hyperparameters({}), problem.dataset.specs, 0)


def test_a_long_text_is_read_whole_and_no_text_depends_on_its_batch(folder):
    source, ids = TextCheckpoint("tiny", folder), keras.Input((300,), dtype="int32")
    model = source.load_into(keras.Model(ids, source.encoder()(ids)))
    rows = np.full((6, 300), -1, "int32")
    window = np.random.default_rng(0).integers(4, 30, 126)
    rows[0, :5], rows[1, :126], rows[2, :252] = window[:5], window, np.tile(window, 2)
    rows[3], rows[4] = np.resize(window, 300), np.resize(window, 300)
    rows[4, -1] = 31
    found = numpy(model(rows))
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(found[1], found[2], atol=1e-5)
    assert np.abs(found[3] - found[4]).max() > 1e-3
    np.testing.assert_allclose(numpy(model(rows[[0, 5]])), found[[0, 5]], atol=1e-5)


def test_a_model_needs_its_checkpoint_no_longer(folder, tmp_path, monkeypatch):
    made, compile_ = [], FeatureCache._compile
    monkeypatch.setattr(FeatureCache, "_compile", lambda *a: made.append(1) or compile_(*a))
    own = shutil.copytree(folder, tmp_path / "own")
    model = ak.TextClassifier(pretrained=own, **ONE).fit(TEXTS, LABELS)
    assert (len(made), list(trials_of(model)["text_block/block_type"])) == (1, ["pretrained"])
    shutil.rmtree(own)
    model.save(tmp_path / "model")
    texts, labels = reviews(100, seed=1)
    assert np.mean(ak.load(tmp_path / "model").predict(texts).ravel() == labels) > 0.9


@pytest.mark.slow
def test_fine_tuning_moves_the_blocks_a_little_and_the_pieces_not_at_all(folder, capsys):
    model = ak.TextClassifier(pretrained=folder, models=["fine_tuned"], learning_rate=0.05, **ONE)
    model.fit(TEXTS, LABELS, epochs=30, validation_split=0.25)
    (network,) = (x for x in model.export_model().layers if isinstance(x, keras.Model))
    start = TextCheckpoint("tiny", folder).fetch()
    moves = {w.name: np.abs(numpy(w) - start[w.name]).max() for w in network.weights}
    assert moves.pop("pieces") == 0
    assert 0 < min(moves.values()) <= max(moves.values()) < 0.1
    assert model.score(*reviews(seed=1)) > 0.9


@pytest.mark.slow
def test_an_encoder_feeds_a_graph_of_several_inputs(folder):
    texts, numbers = ak.TextInput(), ak.Input()
    merged = ak.Merge("concatenate")([ak.TextBlock(pretrained=folder)(texts), numbers])
    x = [TEXTS, np.random.default_rng(0).normal(size=(len(TEXTS), 2))]
    model = ak.AutoModel(
        [texts, numbers], ak.ClassificationHead()(merged), learning_rate=0.05, **ONE
    )
    assert model.fit(x, LABELS, validation_split=0.25).score(x, LABELS) > 0.9


@pytest.mark.slow
@only_tensorflow
@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
@pytest.mark.nightly
def test_it_is_exported_in_every_format(kind, tmp_path):
    """`export` itself runs what it wrote, and compares the answers."""
    model = ak.TextClassifier(pretrained=checkpoint(tmp_path / "own", kind), **ONE)
    model.fit(TEXTS, LABELS, validation_split=0.25)
    for name in ("saved", "model.onnx", "model.tflite"):
        model.export(tmp_path / name)
        assert (tmp_path / name).exists()


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("i lost my card at the café de la gare and it is the one for my work", "english"),
        ("usb cable black 2m", "english"),
        ("das essen war nicht gut und der fahrer kam zu spaet", "other"),
        ("makanan ini tidak enak dan mahal", "other"),
        ("очень вкусно ok", "other"),
        ("good bad good bad", ""),
    ],
)
def test_the_language_is_told_from_the_words(text, language):
    assert language_of(Counter(text.split())) == language


def test_the_encoder_is_chosen_by_the_text():
    def repository(texts):
        return built(texts, pretrained=True).requirements[0].name.split("/")[1]

    def families(texts, **arguments):
        return [p.removeprefix("family:") for p in built(texts, **arguments).presets if ":" in p]

    assert repository(ENGLISH) == "all-MiniLM-L6-v2"
    assert "multilingual" in repository([text.replace("x", "ж") for text in ENGLISH])
    assert families(ENGLISH)[:4] == ["linear", "pretrained", "fine_tuned", "cnn"]
    assert families(ENGLISH, pretrained=False) == families(TEXTS)
    assert "pretrained" not in families(TEXTS)


@pytest.mark.parametrize("damaged", [False, True])
def test_without_the_weights_the_search_goes_on_and_warns_once(damaged, monkeypatch, tmp_path):
    def download(*arguments):
        if not damaged:
            raise ConnectionError("no route")
        return tmp_path / "cut"

    (tmp_path / "cut").write_bytes(b"cut off")
    monkeypatch.setattr(_hub, "download", download)
    x, y = ENGLISH, np.arange(80) % 2
    model = ak.TextClassifier(models=["linear", "pretrained"], **ONE | {"max_trials": 2})
    with pytest.warns(UserWarning, match="MiniLM-L6-v2 could not be.*went on without") as warned:
        model.fit(x, y, validation_split=0.25)
    assert (len(warned), set(trials_of(model)["text_block/block_type"])) == (1, {"linear"})
    with pytest.raises(OSError, match="could not be downloaded"):
        ak.TextClassifier(pretrained=True, **ONE).fit(x, y)


def test_a_download_does_not_count_against_the_time_limit(folder, monkeypatch, clock, capsys):
    def download(repository, name, revision, announce):
        clock.now += 100
        announce()
        if not (folder / name).exists():
            raise _hub.Absent(name)
        return folder / name

    monkeypatch.setattr(_hub, "download", download)
    model = ak.TextClassifier(pretrained="some/encoder", time_limit=20, **ONE | {"verbose": 2})
    model.fit(TEXTS, LABELS, validation_split=0.25)  # which would warn of a limit that had passed
    assert clock.now >= 300
    assert capsys.readouterr().out.count("Downloading some/encoder") == 1
    assert list(trials_of(model)["status"]) == ["completed"]


def test_a_pooling_file_that_is_out_of_reach_is_not_taken_for_absent(folder, monkeypatch):
    def download(repository, name, *arguments):
        if "Pooling" in name:
            raise ConnectionError("no route")
        if not (folder / name).exists():
            raise _hub.Absent(name)
        return folder / name

    monkeypatch.setattr(_hub, "download", download)
    with pytest.raises(ValueError, match="could not be downloaded.*no route"):
        ak.TextClassifier(pretrained="some/encoder", **ONE).fit(TEXTS, LABELS)


def test_a_checkpoint_says_where_its_positions_start_and_how_it_pools(tmp_path):
    def vectors(folder):
        source, ids = TextCheckpoint("tiny", folder), keras.Input((3,), dtype="int32")
        model = source.load_into(keras.Model(ids, source.encoder()(ids)))
        return numpy(model(np.array([[5, 6, 7], [5, 6, 8]], "int32")))

    plain = vectors(checkpoint(tmp_path / "bert"))
    roberta = checkpoint(tmp_path / "roberta", model_type="xlm-roberta")
    state, name = load_file(roberta / _hub.WEIGHTS), "embeddings.position_embeddings.weight"
    state[name] = np.pad(state[name], ((2, 0), (0, 0)))
    save_file({f"roberta.{key}": x for key, x in state.items()}, roberta / _hub.WEIGHTS)
    np.testing.assert_allclose(vectors(roberta), plain, atol=1e-6)

    (roberta / "1_Pooling").mkdir()
    (roberta / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    first = vectors(roberta)  # which sees the last piece through attention alone
    assert 0 < np.abs(first[0] - first[1]).max() < np.abs(plain[0] - plain[1]).max() / 2


def pooling_of(folder, config, place="1_Pooling", *modules):
    (checkpoint(folder) / place).mkdir(exist_ok=True)
    (folder / place / "config.json").write_text(json.dumps(config))
    paths = {"Transformer": "", "Pooling": place} | {name: f"2_{name}" for name in modules}
    listed = [{"type": f"sentence_transformers.models.{n}", "path": p} for n, p in paths.items()]
    (folder / "modules.json").write_text(json.dumps(listed))
    return TextCheckpoint("tiny", folder).encoder().pooling


@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode": "cls", "include_prompt": True}, "first"),
        ({"pooling_mode": ["cls"]}, "first"),
        ({"pooling_mode": "mean", "pooling_mode_cls_token": True}, "mean"),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_sqrt_len_tokens": True}, "mean"),
    ],
)
def test_pooling_is_read_in_either_spelling_from_where_the_modules_say(config, pooling, tmp_path):
    assert pooling_of(tmp_path, config, "pool", "Normalize") == pooling


def test_a_pooling_or_a_module_that_is_not_computed_is_refused(tmp_path):
    for config, name in [
        ({"pooling_mode": "lasttoken"}, "lasttoken"),
        ({"pooling_mode": ["cls", "mean"]}, "cls and mean"),
        ({"pooling_mode_max_tokens": True}, "max_tokens"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "cls_token and"),
    ]:
        with pytest.raises(ValueError, match=f"its pooling is {name}"):
            pooling_of(tmp_path, config)
    with pytest.raises(ValueError, match="has a Dense"):
        pooling_of(tmp_path, {}, "1_Pooling", "Dense")


def test_a_batch_that_an_encoder_trains_on_has_texts_of_like_length(folder):
    texts = [" ".join(["great"] * (1 + n % 4)) for n in range(160)]
    estimator = ak.TextClassifier(pretrained=folder, models=["fine_tuned"])
    problem = trainer_for(estimator, texts, np.arange(160) % 2).problem
    lengths = problem.text_lengths(problem.describe({}))
    assert list(lengths) == list(map(len, texts))
    batches = shuffled_batches(np.arange(150), 8, np.random.default_rng(0), lengths=lengths)
    assert sorted(batches[batches >= 0]) == list(range(150))
    whole = lengths[batches[:-1]]
    assert np.count_nonzero(np.ptp(whole, axis=1)) <= 3
    assert (np.diff(whole[:, 0]) < 0).any()


def test_what_cannot_be_used_is_refused_before_training(folder, tmp_path):
    def refused(message, **arguments):
        with pytest.raises(ValueError, match=message):
            ak.TextClassifier(**ONE, **arguments).fit(TEXTS, LABELS)

    refused(
        "'gpt2', and fastak reads bert, mpnet", pretrained=checkpoint(tmp_path, model_type="gpt2")
    )
    refused("do not have the shapes", pretrained=checkpoint(tmp_path, hidden_size=8))
    refused("unused, such as encoder.layer.1", pretrained=checkpoint(tmp_path, num_hidden_layers=1))
    refused("neither a folder nor", pretrained=str(tmp_path / "none"))
    refused("no pretrained 'cnn'", pretrained=folder, models=["cnn"])
    refused("no block here offers", pretrained=False, models=["pretrained"])


@pytest.mark.slow
@only_tensorflow
@pytest.mark.parametrize("name", ["minilm", "e5", "mpnet", "multilingual"])
def test_the_encoders_give_what_transformers_gives(name):
    """references/encoders.py wrote the file, with transformers on PyTorch."""
    recorded = json.loads(Path(__file__).with_name("text_vectors.json").read_text())
    source, raw = TextCheckpoint(name, None), keras.Input((None,), dtype="uint8")
    ids = keras.Input((128,), dtype="int32")
    encoder = source.load_into(keras.Model(ids, source.encoder()(ids)))
    model = keras.Model(raw, encoder(source.vocabulary.tokenise(raw, 256, 128)))
    found = numpy(model(as_bytes(recorded["texts"], 512)))
    np.testing.assert_allclose(found[:, ::48], recorded[name], atol=2e-5)


@pytest.mark.slow
@only_tensorflow
def test_five_examples_of_each_intent_are_enough():
    train, test = (pd.read_csv(real_data(f"banking77/{n}.csv.gz")) for n in ("train", "test"))
    (text, label), intents = train.columns, train.iloc[:, 1].unique()[:20]
    few, test = (
        train[train[label].isin(intents)].groupby(label).head(5),
        test[test[label].isin(intents)][::4],
    )
    model = ak.TextClassifier(**ONE | {"max_trials": 2}).fit(few[text], few[label])
    linear, pretrained = trials_of(model)["score"]
    assert pretrained < linear
    assert model.score(test[text], test[label]) > 0.75
