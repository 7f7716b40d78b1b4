"""The saved file: a zip of `fastak.json`, `model.keras` and any history. See docs/formats.md."""

from __future__ import annotations

import io
import json
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak import _files
from fastak._version import __version__

FORMAT = 1
_RECORD, _MODEL = "fastak.json", "model.keras"
_HISTORY = "history/"


def write(
    path: Path, record: Mapping[str, Any], model: keras.Model, history: Mapping[str, np.ndarray]
) -> None:
    text = json.dumps({"format": FORMAT, "fastak": __version__, **record}, allow_nan=False)
    with tempfile.TemporaryDirectory(prefix="fastak-") as folder:
        inner = Path(folder, _MODEL)
        keras.saving.save_model(model, inner)
        _refuse_code(inner)
        with _files.atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_RECORD, text)
            archive.write(inner, _MODEL)
            for name, array in history.items():
                with archive.open(f"{_HISTORY}{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)


def read(path: Path) -> tuple[dict[str, Any], bytes, dict[str, np.ndarray]]:
    """The record, the bytes of the Keras file, and the history."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                record = json.loads(_stored(archive, _RECORD))
                _files.check_format(record["format"], FORMAT, path)
                history = {
                    Path(name).stem: np.load(io.BytesIO(_stored(archive, name)), allow_pickle=False)
                    for name in archive.namelist()
                    if name.startswith(_HISTORY)
                }
                return record, _stored(archive, _MODEL), history
        except _files.NewerFormat:
            raise
        except (zipfile.BadZipFile, zlib.error, *_files.DAMAGE) as error:
            raise ValueError(
                f"{path} is not a model saved by fastak, or is damaged or cut off "
                f"({type(error).__name__}: {error}). Open a .keras file with Keras itself."
            ) from None


def load_model(content: bytes, custom_objects: Mapping[str, Any]) -> keras.Model:
    with tempfile.TemporaryDirectory(prefix="fastak-") as folder:
        inner = Path(folder, _MODEL)
        inner.write_bytes(content)
        try:
            return keras.saving.load_model(
                inner, dict(custom_objects), compile=False, safe_mode=True
            )
        except (TypeError, ValueError) as error:
            missing = _unknown_classes(_config(inner), custom_objects)
            if not missing:
                raise
            raise ValueError(
                f"The model uses {', '.join(missing)}, whose code is not in the file. Pass "
                f"custom_objects={{{', '.join(f'{name!r}: {name}' for name in missing)}}}."
            ) from error


def _stored(archive: zipfile.ZipFile, name: str) -> bytes:
    """Entries are never compressed, so none can be larger than the file."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _config(keras_file: Path) -> list[dict[str, Any]]:
    """Every serialised object in a Keras file, however deep."""
    objects: list[dict[str, Any]] = []

    def collect(found: dict[str, Any]) -> dict[str, Any]:
        if "class_name" in found:
            objects.append(found)
        return found

    with zipfile.ZipFile(keras_file) as archive:
        json.loads(archive.read("config.json"), object_hook=collect)
    return objects


def _refuse_code(keras_file: Path) -> None:
    if any(found["class_name"] == "__lambda__" for found in _config(keras_file)):
        raise ValueError(
            "The model holds a Python lambda, and a saved file carries no code. Use a named "
            "function or a Layer subclass instead, and pass it to load in custom_objects."
        )


def _unknown_classes(objects: list[dict[str, Any]], known: Mapping[str, Any]) -> list[str]:
    names = set()
    for found in objects:
        function = found["class_name"] == "function"
        name = found["config"] if function else found.get("registered_name")
        own = function or not str(found.get("module")).startswith("keras")
        if name and own and keras.saving.get_registered_object(name, dict(known)) is None:
            names.add(str(name))
    return sorted(names)
