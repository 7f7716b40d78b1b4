"""Turns strings into bytes in ONNX, which has no operator for that.

ONNX Runtime's `Tokenizer` splits a string into characters, and a table gives each one's UTF-8. So
the file needs no list of the categories, of which a model knows only hashes.
"""

from __future__ import annotations

import functools
import sys
import unicodedata
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from fastak.serving._strings import BLANKS, CLEAN, Rules
from fastak.serving.export.onnx._graph import Graph

_MIN_BYTES = 19  # a date and a time
_TOKENS = {"mark": 0, "mincharnum": 1, "pad_value": ""}


def by_distinct(graph: Graph, strings: str, function: Callable[[str], str]) -> str:
    """Apply a function of a vector to the distinct strings, and give each cell its result."""
    distinct, _, places = graph.several(3, "Unique", strings, sorted=0)
    return graph("Gather", function(distinct), graph("Reshape", places, graph("Shape", strings)))


def rewritten(graph: Graph, rules: Rules, strings: str) -> str:
    """Apply the rules of `with_strings`.

    Apart from `CLEAN`, each matches a whole string, and gives a constant and then any first group.
    """
    strings = _first_match(graph, strings, f"(?s)[^{BLANKS}](?:.*[^{BLANKS}])?")
    for pattern, replacement in rules[len(CLEAN) :]:
        constant, has_group, _ = replacement.partition(r"\1")
        new = graph.constant(constant)
        if has_group:
            group = pattern[pattern.index("(") : pattern.rindex(")") + 1]
            new = graph("StringConcat", new, _first_match(graph, strings, group))
        strings = graph("Where", graph("RegexFullMatch", strings, pattern=pattern), new, strings)
    return strings


def checked(graph: Graph, pattern: str, message: str, strings: str) -> str:
    """Make a run fail with this message, as a node's name, unless all the strings match."""
    is_wrong = graph("Not", graph("RegexFullMatch", strings, pattern=pattern))
    places = graph("Cast", is_wrong, to=TensorProto.INT64)
    return graph("StringConcat", strings, graph("Gather", [""], places, name=message))


def as_bytes(graph: Graph, characters: int, is_ascii: bool, strings: str) -> str:
    """Give the UTF-8 of so many characters of each string, padded with zeros."""
    # With a character in front, there is a token even if every string is empty.
    tokens = graph("Tokenizer", graph("StringConcat", ["^"], strings), separators=[""], **_TOKENS)
    tokens = graph("Slice", tokens, [1], [characters + 1], [1])
    keys, codes = _utf8(128 if is_ascii else sys.maxunicode)
    packed = graph("LabelEncoder", tokens, keys_strings=keys, values_int64s=codes, default_int64=32)
    packed = graph("Pad", packed, [0, 0, 0, 1])
    spread = graph("Mod", graph("Div", graph("Unsqueeze", packed, [2]), 256 ** np.arange(4)), 256)
    spread = graph("Reshape", spread, [0, -1])
    # Each byte moves to its place from 1 on, and the zeros between them to place 0.
    is_used = graph("Min", spread, 1)
    places = graph("Mul", graph("CumSum", is_used, 1), is_used)
    width = graph("Max", graph("ReduceMax", places, keepdims=0), [_MIN_BYTES])
    shape = graph("Concat", graph("Shape", strings), graph("Add", width, 1), axis=0)
    moved = graph("ScatterElements", graph("Expand", 0, shape), places, spread, axis=1)
    return graph("Cast", graph("Slice", moved, [1], [sys.maxsize], [1]), to=TensorProto.UINT8)


def _first_match(graph: Graph, strings: str, pattern: str) -> str:
    """Give the longest match that starts first in each string, or the empty string."""
    blanks = graph("Expand", [""], graph("Concat", graph("Shape", strings), [1], axis=0))
    tokens = graph("Tokenizer", strings, tokenexp=pattern, **_TOKENS)
    return graph("Gather", graph("Concat", tokens, blanks, axis=1), 0, axis=1)


@functools.cache
def _utf8(end: int) -> tuple[list[str], list[int]]:
    """List the characters and their bytes as one number. Those left out are read as a space."""
    known = (
        c for c in map(chr, range(1, end)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")
    )
    keys = ["", *(c for c in known if c != "\N{NO-BREAK SPACE}")]
    return keys, [int.from_bytes(c.encode(), "little") for c in keys]
