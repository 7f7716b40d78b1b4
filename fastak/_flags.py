"""The command line's arguments. This imports nothing slow, so that `--help` answers at once."""

from __future__ import annotations

import argparse
import ast
import sys
from pathlib import Path
from typing import Any

from fastak._version import __version__

TASKS = CLASSIFICATION, REGRESSION, FORECASTING = "classification", "regression", "forecasting"


def is_command() -> bool:
    """Whether this process is `fastak` or `python -m fastak`, and is importing the package."""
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
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--output", type=_path, required=True, metavar="FILE", help="where to save the model")
    add("--task", choices=TASKS, help="unset, it follows from the data")
    add("--time-limit", type=float, metavar="SECONDS", help="unset, at most 300")
    add("--max-trials", type=int, metavar="N", help="by itself, it lifts the time limit")
    add("--seed", type=int, help="decides the split and the search")
    add("--time-column", metavar="COLUMN", help="for a forecast: when each row is")
    add("--series-column", action="append", metavar="COLUMN", help="names a series; may repeat")
    add("--horizon", type=int, metavar="STEPS", help="how far to forecast")
    add("--holidays", metavar="CODE", help="for a forecast: as US or DE-BY, or a file of dates")
    add("--column-types", type=_mapping, metavar="DICT", help="""as '{"zip": "categorical"}'""")
    add("--read-options", type=_mapping, metavar="DICT", help="""as '{"dayfirst": True}'""")

    add = command("predict", "write a model's predictions as CSV")
    add("data", type=_path, nargs="?", help="a table or photos; a forecast may need none")
    add("--output", type=_path, metavar="FILE", help="unset, they are printed")
    add("--proba", action="store_true", help="add each class's probability")
    add("--keep", action="append", metavar="COLUMN", help="copy a column, as an id; may repeat")

    command("show", "describe a model: its task, columns and leaderboard")
    add = command("export", "write a model for another runtime")
    add("output", type=_path, help="a .onnx or .tflite file, or a folder for a SavedModel")
    command("doctor", "check the GPU and cuDNN, and say what to do about a fault")
    return top


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _mapping(text: str) -> dict[str, Any]:
    try:
        return dict(ast.literal_eval(text))
    except (SyntaxError, TypeError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python dict") from None
