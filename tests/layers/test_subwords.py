"""The tokenisers' ids against those of the `tokenizers` library."""

# ruff: noqa: RUF001

import json
import unicodedata

import keras
import numpy as np
import pandas as pd
import pytest
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from fastak.backend import KernelManager, framework
from fastak.blocks.pretrained._hub import download
from fastak.blocks.pretrained._text_encoders import KNOWN
from fastak.blocks.pretrained._vocabulary import Vocabulary
from tests.checkpoints import described, tokenizer
from tests.helpers import as_bytes, real_data

SCRIPTS = [
    "Größere Straßenbahnhaltestellen für Übermorgen – „schön“…",
    "L'été à Noël, c'était déjà très bien ! ½ œuf, ﬁn, 3 m²",
    "Привет, мир! Ёжик съел ПИРОГ. Ελληνικά: ΟΔΟΣ, όμορφη μέρα",
    "مرحبا بالعالم، كيف حالُك؟ שלום עולם. سلام\u200cها",
    "नमस्ते दुनिया। क्या हाल है? வணக்கம் உலகம்",
    "안녕하세요, 오늘 날씨가 좋네요. こんにちは、世界！ガイドブック ＡＢＣ１２３",
    "ภาษาไทยไม่มีการเว้นวรรคระหว่างคำและอ่านยากมาก",
    "Tiếng Việt có dấu; İstanbul'da ılık; Łódź żółć",
    "tabs\tand\nlines\r\n  \u00a0spaces\u200b zero\u00adwidth \x07 👍🏽🙂 $5+3=8^2 a@b.c 1000000",
    "",
    " ",
    "x" * 90,
]


def ids_of(vocabulary, texts, characters, length):
    raw = keras.Input((None,), dtype="uint8")
    model = keras.Model(raw, vocabulary.tokenise(raw, characters, length))
    config = KernelManager("auto").prepare(model)
    forward = framework.compile_call(lambda x: [model(x)], model.variables, config)
    (found,) = framework.to_host(forward(as_bytes(texts, 4 * characters)))
    assert found.shape == (len(texts), length)
    return [[int(n) for n in row if n >= 0] for row in found]


def expected(reference, texts):
    reference.no_truncation()
    reference.no_padding()
    return [each.ids for each in reference.encode_batch(texts, add_special_tokens=False)]


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_random_texts_are_split_as_the_library_splits_them(kind):
    rng, reference = np.random.default_rng(0), tokenizer(kind)
    parts = [*"aaabbbccc  ,Aáz难👍ａ\t", "the", "film", "great"]
    texts = ["".join(rng.choice(parts, rng.integers(16))) for _ in range(300)]
    texts = [text[:40] for text in texts] + ["a" * 40, ", " * 20]
    found = ids_of(Vocabulary.of(described(reference)), texts, 40, 24)
    assert found == [ids[:24] for ids in expected(reference, texts)]


def test_a_normaliser_may_strip_and_join_spaces():
    reference, texts = tokenizer("unigram"), ["the film  ", " was   great", "  abc  oh ", "  "]
    tidying = normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")
    reference.normalizer = normalizers.Sequence([normalizers.NFKC(), *tidying])
    reference.pre_tokenizer = pre_tokenizers.Metaspace()
    assert ids_of(Vocabulary.of(described(reference)), texts, 16, 16) == expected(reference, texts)


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
@pytest.mark.parametrize("step", [normalizers.Lowercase(), normalizers.Replace("a", "b")])
def test_any_other_normaliser_is_refused_by_its_name(kind, step):
    reference = tokenizer(kind)
    reference.normalizer = normalizers.Sequence([reference.normalizer, step])
    with pytest.raises(ValueError, match=f"normalisers are.*{type(step).__name__}"):
        Vocabulary.of(described(reference))


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
@pytest.mark.parametrize(
    ("method", "token"),
    [("add_tokens", "covid"), ("add_tokens", "film"), ("add_special_tokens", "<url>")],
)
def test_added_tokens_are_refused(kind, method, token):
    getattr(reference := tokenizer(kind), method)([token])
    with pytest.raises(ValueError, match=f"added tokens, such as '{token}'"):
        Vocabulary.of(described(reference))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "multilingual"])
def test_real_texts_are_split_as_the_library_splits_them(name):
    file = download(KNOWN[name].repository, "tokenizer.json", KNOWN[name].revision, print)
    texts = list(pd.read_csv(real_data("waimai_zh/waimai_10k.csv"))["review"][::40])
    texts += real_data("sms_spam/sms.tsv").read_text().splitlines()[::20]
    texts += ["x" * 120] * (name == "minilm")  # too long a word; and for Unigram, too long a run
    texts = [unicodedata.normalize("NFC", text)[:128] for text in (*SCRIPTS, *texts)]
    found = ids_of(Vocabulary.of(json.loads(file.read_bytes())), texts, 128, 160)
    pairs = zip(texts, found, expected(Tokenizer.from_file(str(file)), texts), strict=True)
    assert [text for text, ours, theirs in pairs if ours != theirs] == []
