"""The tasks' arguments, read from their source, since importing them takes seconds."""

from __future__ import annotations

import ast
import functools
import re
from pathlib import Path
from typing import NamedTuple

# The file, the class and the method of each signature that `fastak fit` has flags for.
_SIGNATURES = (
    ("auto_model/_estimator.py", "AutoModel", "fit"),
    ("tasks/_table.py", "StructuredDataClassifier", "__init__"),
    ("tasks/_table.py", "StructuredDataRegressor", "__init__"),
    ("tasks/_forecaster.py", "TimeseriesForecaster", "__init__"),
    ("tasks/_image.py", "ImageClassifier", "__init__"),
)
_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)  # under a docstring's Args


class Argument(NamedTuple):
    """An argument's types, as its annotation's alternatives spell them, and its description."""

    types: frozenset[str]
    description: str


@functools.cache
def arguments() -> dict[str, Argument]:
    """Collect the arguments by name. A constructor's description takes precedence over `fit`'s."""
    found: dict[str, Argument] = {}
    of_fit: dict[str, Argument] = {}
    for file, owner, method in _SIGNATURES:
        tree = ast.parse((Path(__file__).parent / file).read_bytes())
        kind = next(x for x in tree.body if isinstance(x, ast.ClassDef) and x.name == owner)
        function = next(x for x in kind.body if isinstance(x, ast.FunctionDef) and x.name == method)
        entries = dict(_ENTRY.findall(ast.get_docstring(function) or ast.get_docstring(kind) or ""))
        for argument in (*function.args.args, *function.args.kwonlyargs):
            if argument.annotation is not None:
                types = frozenset(ast.unparse(argument.annotation).split(" | ")) - {"None"}
                described = Argument(types, " ".join(entries.get(argument.arg, "").split()))
                (of_fit if method == "fit" else found).setdefault(argument.arg, described)
    return found | {name: argument for name, argument in of_fit.items() if name not in found}
