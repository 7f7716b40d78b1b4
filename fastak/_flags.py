"""The command line's arguments. This imports nothing slow, so that `--help` answers at once."""

from __future__ import annotations

import argparse
import ast
import re
import sys
from pathlib import Path
from typing import Any

from fastak._signatures import Argument, arguments
from fastak._version import __version__

TASKS = CLASSIFICATION, REGRESSION, FORECASTING = "classification", "regression", "forecasting"
# Arguments that take data or Python objects, or that only make sense with those.
_NOT_PLAIN = {"x", "y", "validation_data", "callbacks", "distribution_strategy"}
_NOT_PLAIN |= {"steps_per_epoch", "validation_steps", "squeeze"}
_RENAMED = {"predict_until": "--horizon", "future": "the data of `fastak predict`"}
_WORDS = {"true": True, "false": False}
_QUOTED = r"""(?<!\w)'[^']*'|"[^"]*\""""
# Phrases about Python's methods in messages, and their replacements for the command line.
_METHODS = {
    r"fill in future_frame\(\) and pass it as future=": "give `fastak predict` their coming values",
    r"[Cc]all update|with update or future": "use `fastak update`",
    r"[Cc]all (?:retrain|fit)": "run `fastak fit` again",
    r"add up the rows of predict\(\)": "add up the rows",
    r"leaderboard\(\)": "`fastak show`",
    r"; use save\(\) to keep the model[a-z ]*": "",
    r"Call the same fit": "Run the same `fastak fit`",
    r"Call save\(path\) here, and then fastak\.load\(path\) in a process": "Run the command",
    r"For a Keras file call .*? own save\(path\)\. ": "",
    r", or (?:choose them from validation_predictions|pass y in the order of fastak\S*)\(\w*\)": "",
    r" \(kernels_='\w+'\)": "",
    r"Pass validation_data\.": "Give it more rows.",
    r"(?<![\w/.-])x(?![\w/-]|\.\w)": "the data",
    r"(?<![\w/.-])y(?![\w/-]|\.\w)": "the target",
}


def is_command() -> bool:
    """Check whether the process importing the package is `fastak` or `python -m fastak`."""
    if sys.argv[:1] == ["-m"]:  # which Python replaces once it has found the module
        return sys.orig_argv[-len(sys.argv)] in ("fastak", "-mfastak")
    return bool(sys.argv) and Path(sys.argv[0]).name.removesuffix(".exe") == "fastak"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="fastak", description="Find a good model, and use it.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> Any:
        own = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name not in ("fit", "doctor"):
            own.add_argument("model", type=_path, help="a file that fit wrote")
        return own.add_argument

    add = command("fit", "search for a model, and save it")
    add("data", type=_path, help="a table's file, or a folder with a folder of photos a class")
    add("--target", action="append", metavar="COLUMN", help="the column to predict; may repeat")
    add("--output", type=_path, required=True, metavar="FILE", help="where to save the model")
    add("--task", choices=TASKS, help="unset, it follows from the data")
    add("--validation-data", type=_path, metavar="FILE", help="to score on, in place of a split")
    for name, argument in plain_arguments().items():
        described = as_flags(argument.description).replace("%", "%%")
        add(flag(name), dest=name, default=argparse.SUPPRESS, help=described, **_taking(argument))

    table = {"type": _path, "metavar": "FILE", "help": "a table's file; unset, CSV is printed"}
    add = command("predict", "write a model's predictions")
    add("data", type=_path, nargs="?", help="a table or photos; a forecast may need none")
    add("--output", **table)
    add("--proba", action="store_true", help="add each class's probability")
    add("--keep", action="append", metavar="COLUMN", help="copy a column, as an id; may repeat")
    add("--by", action="append", metavar="COLUMN", help="add up a forecast: by column, or total")

    add = command("evaluate", "score a model on rows that it has not seen")
    add("data", type=_path, help="a table with the target, or photos in class folders")
    add("--target", action="append", metavar="COLUMN", help="as in fit; a forecast needs none")
    add("--metrics", action="extend", nargs="+", metavar="NAME", help="in place of the model's")
    add("--by", metavar="COLUMN", help="score each group of rows")
    add("--output", **table)

    add = command("explain", "write what each column adds to each row's prediction")
    add("data", type=_path, help="a table")
    add("--background", type=_path, metavar="FILE", help="the rows to compare with")
    add("--keep", action="append", metavar="COLUMN", help="copy a column, as an id; may repeat")
    add("--output", **table)

    add = command("update", "add new rows to a forecaster's history, without training")
    add("data", type=_path, help="a table with the target")
    add("--output", type=_path, metavar="FILE", help="unset, the model's own file")

    command("show", "describe a model: its task, columns and leaderboard")
    add = command("export", "write a model for another runtime")
    add("output", type=_path, help="a .onnx or .tflite file, or a folder for a SavedModel")
    add("--format", choices=("saved_model", "onnx", "litert"), help="unset, the suffix says it")
    add("--strings", action="store_true", help="take a table's own columns, or texts as they are")
    command("doctor", "check the GPU and cuDNN, and say what to do about a fault")
    return top


def plain_arguments() -> dict[str, Argument]:
    """List the arguments that `fastak fit` passes on."""
    return {name: found for name, found in arguments().items() if name not in _NOT_PLAIN}


def flag(name: str) -> str:
    return _RENAMED.get(name, "--" + name.replace("_", "-"))


def as_flags(message: str) -> str:
    """Reword a message about Python's arguments and methods as flags, leaving quoted text alone."""
    names = "|".join(
        [*plain_arguments(), "validation_data", "future", "by", "background", "strings", "format"]
    )
    named = rf"`(?P<ticked>{names})`|(?<![\w/.-])(?P<name>{names})(?P<equals>=|(?![\w/-]|\.\w))"
    methods = "|".join(f"(?P<method{n}>{pattern})" for n, pattern in enumerate(_METHODS))

    def reworded(match: re.Match[str]) -> str:
        if name := match["ticked"] or match["name"]:
            # Without an underscore, a name such as `season` may be an ordinary word.
            is_argument = match["ticked"] or match["equals"] or "_" in name or not match.start()
            has_value = bool(match["equals"] and re.match(r"[^\s.,]", message[match.end() :]))
            return flag(name) + " " * has_value if is_argument else match[0]
        return next((x for n, x in enumerate(_METHODS.values()) if match[f"method{n}"]), match[0])

    flagged = re.sub(f"{_QUOTED}|{methods}|{named}", reworded, message)
    return re.sub(r"(--[a-z-]+) (\{[^{}']*\})", r"\1 '\2'", flagged)  # as a shell needs a dict


def _taking(argument: Argument) -> dict[str, Any]:
    """Return the argparse options for reading an argument of these types."""
    types, simple = argument.types, {"int": int, "float": float, "str": str, "Folder": str}
    if types == {"bool"}:
        return {"action": argparse.BooleanOptionalAction}
    if len(types) == 1 and (kind := simple.get(min(types))):
        return {"type": kind, "metavar": {int: "N", float: "NUMBER"}.get(kind, "TEXT")}
    if any(kind.startswith("Mapping") for kind in types):
        return {"type": _mapping, "metavar": "DICT"}
    read = str if types <= {"str", "Sequence[str]"} else _value
    if all(kind.startswith("Sequence") for kind in types):
        return {"type": read, "action": "extend", "nargs": "+", "metavar": "VALUE"}
    return {"type": read, "action": _OneOrMore, "metavar": "VALUE"}


class _OneOrMore(argparse.Action):
    """Stores a flag's value, or a list of them if it is repeated."""

    def __call__(self, parser: Any, flags: Any, value: Any, option: Any = None) -> None:
        if hasattr(flags, self.dest):
            earlier = getattr(flags, self.dest)
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(flags, self.dest, value)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _value(text: str) -> Any:
    """Read a number, a truth value, a list or a dict as Python spells it, and else the text."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return _WORDS.get(text, text)


def _mapping(text: str) -> dict[str, Any]:
    if not isinstance(value := _value(text), dict):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python dict")
    return value
