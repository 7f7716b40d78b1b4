"""The layers that turn bytes into ids, against plain Python."""

import numpy as np
import pytest

from fastak.backend import ExecutionConfig, framework
from fastak.data.specs._text import _WORD
from fastak.layers._tabular._lookup import HashBytes, Lookup, TokenLookup, find
from fastak.layers._text._tokens import Characters, NGrams, TfIdf, Words
from tests.helpers import as_bytes, numpy

TEXTS = [
    "The cat's HAT,the cat",
    "ÉCOLE Łódź ПРИВЕТ",
    "很好吃 very好",
    "a😀b\t\n",
    "",
    "tac act cat",
]


def test_characters_are_code_points_in_lower_case():
    found = numpy(Characters(20)(as_bytes([*TEXTS, "\uff21\uff11\u3000"])))
    wanted = [text.lower().replace("\t\n", "  ")[:20] for text in TEXTS] + ["a1 "]
    assert ["".join(map(chr, row[row > 0])) for row in found] == wanted


def test_words_have_equal_hashes_if_and_only_if_they_are_equal():
    hashes = numpy(Words(7)(Characters(32)(as_bytes(TEXTS))))
    words = [_WORD.findall(text.lower())[:7] for text in TEXTS]
    assert words[2] == ["很", "好", "吃", "very", "好"]
    assert (hashes > 0).sum(1).tolist() == list(map(len, words))
    pairs = {pair for row in zip(words, hashes, strict=True) for pair in zip(*row, strict=False)}
    assert len(pairs) == len({word for word, _ in pairs}) == len({h for _, h in pairs})


def test_the_hashes_are_those_of_the_saved_format():
    """Stored vocabularies are of these numbers, so they may never change."""
    strings = as_bytes(["cat", "猫 a"])
    words = Words(2)(Characters(4)(strings))
    assert numpy(HashBytes()(strings)).tolist() == [961288744, 1433863240]
    assert numpy(words).tolist() == [[592869, 0], [3257196, 536259]]
    assert numpy(NGrams(2, 2)(words)).tolist() == [[0, 0], [1353097, 0]]


def test_padding_does_not_change_a_hash_and_similar_strings_differ():
    names = [f"{stem}{i}" for stem in ("store ", "Store ", "店") for i in range(3000)]
    narrow, wide = (numpy(HashBytes()(as_bytes(names, width))) for width in (16, 300))
    np.testing.assert_array_equal(narrow, wide)
    assert len(set(narrow)) == len(names)
    assert narrow.min() > 0


def test_lookup_numbers_by_frequency_and_gives_the_unknown_zero():
    layer = Lookup([3, 2])
    layer.build((None, 2))
    layer.adapt(np.array([[50, 7], [9, 8], [9, 8], [9, 7], [0, 8], [50, 3]], "int32"))
    asked = np.array([[9, 8], [50, 7], [0, 3], [8, 9]], "int32")
    assert numpy(layer(asked)).tolist() == [[1, 1], [2, 2], [3, 0], [0, 0]]


def test_tf_idf_agrees_with_scikit_learn():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = ["aa bb bb", "aa cc", "aa", "bb cc dd aa"]
    hashes, lookup, weigh = Words(6)(Characters(16)(as_bytes(texts))), TokenLookup([4]), TfIdf(4)
    lookup.build((None, 6))
    lookup.adapt(numpy(hashes))
    weigh.build((None, 6))
    weigh.adapt(numpy(lookup(hashes)))
    wanted = TfidfVectorizer(binary=True).fit_transform(texts).toarray()
    assert np.sort(numpy(weigh(lookup(hashes)))) == pytest.approx(np.sort(wanted), abs=1e-6)


@pytest.mark.parametrize("size", [1, 2, 16, 17, 1000])  # on JAX, more than 16 keys take a loop
def test_binary_search_finds_what_numpy_finds(size):
    rng = np.random.default_rng(size)
    keys = np.sort(rng.choice(3 * size, size, replace=False)).astype("int32")
    wanted = np.arange(-1, 3 * size + 1, dtype="int32")[None]
    search = framework.compile_call(lambda *xs: list(find(*xs, 0, size)), [], ExecutionConfig())
    place, there = framework.to_host(search(keys, wanted))
    np.testing.assert_array_equal(there, np.isin(wanted, keys))
    np.testing.assert_array_equal(place, np.maximum(np.searchsorted(keys, wanted, "right") - 1, 0))
