"""Runs a command, and reports a user's mistake as one message."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastak import _flags, reporting
from fastak.backend import doctor
from fastak.cli._evaluate import evaluate
from fastak.cli._explain import explain
from fastak.cli._fit import fit
from fastak.cli._output import check_suffix
from fastak.cli._predict import predict
from fastak.data.photos import SUFFIXES
from fastak.tasks import TimeseriesForecaster, load
from fastak.tuners import BEST

_MISTAKE = 2  # the exit status for a user's mistake, as in argparse


def main(words: Sequence[str] | None = None) -> int:
    flags = _flags.parser().parse_args(words)
    commands = {"fit": fit, "predict": predict, "evaluate": evaluate, "update": _update}
    commands |= {"explain": explain, "show": _show, "export": _export, "doctor": _doctor}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            if output := getattr(flags, "output", None):
                _check_output(output, flags)
            commands[flags.command](flags)
        except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
            _say("error", error)
            return _MISTAKE
    return 0


def _check_output(output: Path, flags: Namespace) -> None:
    """Refuse an output path that cannot be written or is also an input, before any work starts."""
    if not output.parent.is_dir():
        raise ValueError(f"There is no folder {output.parent} to write {output.name} in.")
    if not (is_export := flags.command == "export") and output.is_dir():
        raise ValueError(f"--output must name a file, but {output} is a folder.")
    if flags.command in ("predict", "evaluate", "explain"):
        check_suffix(output)
    names = ("data", "validation_data", "background", *["model"] * (flags.command != "update"))
    inputs = [path for name in names if (path := getattr(flags, name, None))]
    read = [file for path in inputs for file in (_files_in(path) if path.is_dir() else [path])]
    for path in filter(Path.exists, [output, *[Path(f"{output}.json")] * is_export]):
        if any(file.exists() and path.samefile(file) for file in read):
            raise ValueError(f"{path} is this command's input. Write to another file.")


def _files_in(folder: Path) -> list[Path]:
    """List the photos and the search's model that a command would read in `folder`."""
    return [
        path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES or path.name == BEST
    ]


def _update(flags: Namespace) -> None:
    if not isinstance(model := load(flags.model), TimeseriesForecaster):
        raise ValueError("Only a forecaster has a history. For other models, fit again.")
    if flags.output is None and flags.model.is_dir():
        raise ValueError(f"{flags.model} is a search's folder. Name a file with --output.")
    model.update(flags.data).save(output := flags.output or flags.model)
    reporting.Log().line(f"Wrote {output}")


def _show(flags: Namespace) -> None:
    model = load(flags.model)
    lines = [repr(model)]
    if hasattr(model, "classes_"):
        lines.append(f"Classes: {model.classes_}")
    schemas = getattr(model, "schema_", [])
    for schema in schemas if isinstance(schemas, list) else [schemas]:
        lines += ["", schema.to_string()]
    lines += ["", model.leaderboard(short=True).to_string(index=False)]
    for line in "\n".join(lines).split("\n"):
        reporting.Log().line(line)


def _export(flags: Namespace) -> None:
    load(flags.model).export(flags.output, flags.format, strings=flags.strings, named_outputs=True)
    reporting.Log().line(f"Wrote {flags.output}")


def _doctor(flags: Namespace) -> None:
    for line in doctor.report():
        print(line, flush=True)


def _say(kind: str, message: Any) -> None:
    text = " ".join(str(message).split())
    text = text if isinstance(message, OSError) else _flags.as_flags(text)
    print(f"fastak: {kind}: {reporting.inert(text)}", file=sys.stderr)
