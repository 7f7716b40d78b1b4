"""From a checkpoint's `tokenizer.json` to the tables of the layer that splits text as it says."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fastak.layers import PADDING, Unigram, WordPiece

_POINTS = 0x30000  # no later code point is a letter that normalising changes, or punctuation
# The most characters that one character may normalise to. A few rare ligatures would need more.
_MAX_CHANGE = 4
_SCORE_UNIT = 1 << 17  # scores are whole numbers, so that ties are ties on every backend
_UNKNOWN_PENALTY = 10  # SentencePiece's, below the rarest piece
_CHINESE = (  # as BERT's tokeniser has them
    *((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF)),
    *((0x2A700, 0x2B81F), (0x2B920, 0x2CEAF), (0x2F800, 0x2FA1F)),
)
# SentencePiece's rules for translation, which come on top of NFKC.
_NMT_SPACES = {*"\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd"}
_NMT_DROPPED = {*map(chr, (*range(1, 9), 0xB, *range(0xE, 0x20), 0x7F, 0x8F, 0x9F))}
_NMT_KEPT = "\uff5e"
_MARKER = re.compile(r"[\[<]/?(s|pad|unk|cls|sep|mask|unused\d+)[\]>]", re.IGNORECASE)
_SPACE_RUNS = (" {2,}", " +", r"\s+")  # the patterns that tokenisers replace by one space


@dataclass(frozen=True)
class Vocabulary:
    """All that a tokeniser's layer needs, and the ids that open and close a text."""

    kind: type[WordPiece | Unigram]
    tables: Mapping[str, np.ndarray]
    fan_outs: Sequence[int]
    unknown: int
    opening: int
    closing: int

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Vocabulary:
        """Read the contents of a `tokenizer.json`. Raises `ValueError` for another kind."""
        model = described["model"]
        is_wordpiece = {"continuing_subword_prefix", "unk_token"} <= model.keys()
        if "merges" in model or not (is_wordpiece or "unk_id" in model):
            raise ValueError("its tokeniser is neither WordPiece nor Unigram")
        normaliser = _normaliser(described, "BertNormalizer" if is_wordpiece else "Precompiled")
        special, ends = _special(described), _ends(described["post_processor"])
        if is_wordpiece:
            prefix, ids = model["continuing_subword_prefix"], model["vocab"]
            pieces = [
                (int(piece.startswith(prefix)), piece.removeprefix(prefix), number)
                for piece, number in ids.items()
            ]
            tables, fan_outs = _trie([p for p in pieces if p[2] not in special])
            tables |= _changes(functools.partial(_as_bert, normaliser))
            tables["loners"] = _loners(chinese=normaliser["handle_chinese_chars"])
            return cls(WordPiece, tables, fan_outs, ids[model["unk_token"]], *ends)
        pieces = [(0, piece, number) for number, (piece, _) in enumerate(model["vocab"])]
        tables, fan_outs = _trie([p for p in pieces if p[2] not in special])
        scores = np.array([score for _, score in model["vocab"]])
        scores[model["unk_id"]] = scores.min() - _UNKNOWN_PENALTY
        tables |= _changes(_as_sentencepiece) | {"scores": np.round(scores * _SCORE_UNIT)}
        return cls(Unigram, tables, fan_outs, model["unk_id"], *ends)

    def tokenise(self, strings: keras.KerasTensor, characters: int, length: int) -> Any:
        """Apply a new tokeniser that reads `characters` characters and gives `length` ids."""
        shapes = {name: list(table.shape) for name, table in self.tables.items()}
        layer = self.kind(characters, length, self.unknown, self.fan_outs, shapes)
        ids = layer(strings)
        for weight in layer.weights:
            weight.assign(self.tables[weight.name].astype(weight.dtype))
        return ids


def _normaliser(described: Mapping[str, Any], kind: str) -> Mapping[str, Any]:
    """Return the normaliser of this `kind`. Others may only tidy spaces, which the layers skip."""

    def tidies(step: Mapping[str, Any]) -> bool:
        spaces = (" ", "\u2581") if kind == "Precompiled" else (" ",)
        joins = step.get("pattern", {}).get("Regex") in _SPACE_RUNS and step["content"] in spaces
        return joins or step.get("type") == "Strip"

    whole = described["normalizer"] or {}
    steps = [step for step in whole.get("normalizers", [whole]) if not tidies(step)]
    if (kinds := [step.get("type") for step in steps]) != [kind]:
        raise ValueError(f"its tokeniser's normalisers are {kinds}, and fastak computes {kind}")
    return steps[0]


def _special(described: Mapping[str, Any]) -> set[int]:
    """Return the ids of markers such as [SEP]. Raises `ValueError` for any other added token."""
    size, added = len(described["model"]["vocab"]), described["added_tokens"]
    for token in added:
        if not (_MARKER.fullmatch(token["content"]) or (token["special"] and token["id"] < size)):
            raise ValueError(
                f"its tokeniser has added tokens, such as {token['content']!r}, which fastak "
                "does not look for in a text"
            )
    return {token["id"] for token in added if token["special"]}


def _ends(template: Mapping[str, Any]) -> tuple[int, int]:
    if "cls" in template:
        return template["cls"][1], template["sep"][1]
    names = (template["single"][at]["SpecialToken"]["id"] for at in (0, -1))
    first, last = (template["special_tokens"][name]["ids"][0] for name in names)
    return first, last


def _trie(pieces: Sequence[tuple[int, str, int]]) -> tuple[dict[str, np.ndarray], list[int]]:
    """Build a trie of each `(root, piece, id)` level by level, and return tables and fan-outs."""
    roots, texts, numbers = zip(*(piece for piece in pieces if piece[1]), strict=True)
    nodes, ids = np.array(roots), np.array(numbers)
    spelled = np.pad(np.array(texts).view("uint32").reshape(len(texts), -1), ((0, 0), (0, 1)))
    edges, ending, fan_outs, count = [], [np.full(2, PADDING)], [], 2
    for level in range(spelled.shape[1] - 1):
        found, own = np.unique(nodes << 32 | spelled[:, level], return_inverse=True)
        ends = spelled[:, level + 1] == 0
        edges.append(found)
        ending.append(np.full(len(found), PADDING))
        ending[-1][own[ends]] = ids[ends]
        fan_outs.append(int(np.unique(found >> 32, return_counts=True)[1].max()))
        nodes, ids, spelled = count + own[~ends], ids[~ends], spelled[~ends]
        count += len(found)
    parents, symbols = np.divmod(np.concatenate(edges), 1 << 32)
    tables = {
        "symbols": np.r_[-1, -1, symbols],
        "children": 2 + np.searchsorted(parents, np.arange(count + 1)),
        "pieces": np.concatenate(ending),
    }
    return tables, fan_outs


def _changes(normalised: Callable[[str], str]) -> dict[str, np.ndarray]:
    points = (*range(1, 0xD800), *range(0xE000, _POINTS), *range(0xE0000, 0xE01F0))
    changes = {point: to for point in points if (to := normalised(chr(point))) != chr(point)}
    spelled = np.array(list(changes.values()), f"U{_MAX_CHANGE}").view("uint32")
    return {"changed": np.array(list(changes)), "changes": spelled.reshape(-1, _MAX_CHANGE)}


def _as_bert(settings: Mapping[str, Any], character: str) -> str:
    is_control = unicodedata.category(character) in ("Cc", "Cf", "Co") or character == "\ufffd"
    if is_control and character not in "\t\n\r":
        return ""
    if character.isspace():
        return " "
    if settings["lowercase"] if settings["strip_accents"] is None else settings["strip_accents"]:
        parts = unicodedata.normalize("NFD", character)
        character = "".join(part for part in parts if unicodedata.category(part) != "Mn")
    return character.lower() if settings["lowercase"] else character


def _as_sentencepiece(character: str) -> str:
    if character in _NMT_DROPPED:
        return ""
    if character in _NMT_SPACES or character.isspace():
        return " "
    return character if character in _NMT_KEPT else unicodedata.normalize("NFKC", character)


def _loners(*, chinese: bool) -> np.ndarray:
    alone = np.array([unicodedata.category(chr(point))[0] == "P" for point in range(_POINTS)])
    alone[[point for point in range(0x21, 0x7F) if not chr(point).isalnum()]] = True
    for low, high in _CHINESE if chinese else ():
        alone[low : high + 1] = True
    return np.r_[0, np.flatnonzero(np.diff(alone)) + 1]
