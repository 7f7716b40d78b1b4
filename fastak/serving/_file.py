"""The saved file: a zip of `fastak.json`, `model.keras` and some arrays. See docs/formats.md."""

from __future__ import annotations

import io
import json
import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import keras
import numpy as np

from fastak import _files
from fastak._provenance import is_fastak, is_keras
from fastak._version import __version__
from fastak.backend import sublayers
from fastak.layers import seeded

FORMAT = 3
_RECORD, _MODEL = "fastak.json", "model.keras"
_MODELS = (_MODEL, "spread.keras")  # "spread.keras" serves a regressor's quantiles
Arrays = Mapping[str, Mapping[str, np.ndarray]]  # by their folder in the file, and their name
_FOLDERS = ("history", "background")


def pack(record: Mapping[str, Any], models: Sequence[keras.Model], arrays: Arrays) -> bytes:
    text = json.dumps({"format": FORMAT, "fastak": __version__, **record}, allow_nan=False)
    file = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="fastak-") as at, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_RECORD, text)
        for name, model in zip(_MODELS, models, strict=False):
            keras.saving.save_model(model, Path(at, name))
            archive.writestr(name, Path(at, name).read_bytes())
        for folder in _FOLDERS:
            for name, array in arrays.get(folder, {}).items():
                with archive.open(f"{folder}/{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
    return file.getvalue()


def write(path: Path, packed: bytes) -> None:
    """Write the bytes from `pack` to `path`. Refuse a model that holds a Python lambda."""
    objects = _config(zipfile.ZipFile(io.BytesIO(packed)).read(_MODEL))
    if any(found["class_name"] == "__lambda__" for found in objects):
        raise ValueError(
            "The model holds a Python lambda, and a saved file carries no code. Use a named "
            "function or a Layer subclass instead, and pass it to load in custom_objects."
        )
    with _files.atomic(path) as file:
        file.write(packed)


def unpack(file: BinaryIO, path: Any) -> tuple[dict[str, Any], list[bytes], Arrays]:
    """Read the record, the bytes of the Keras files, and the arrays. Errors name `path`."""
    try:
        with _opened(file) as archive:
            record = json.loads(archive.read(_RECORD))
            _files.check_format(record["format"], FORMAT, path)
            arrays: dict[str, dict[str, np.ndarray]] = {folder: {} for folder in _FOLDERS}
            for name in archive.namelist():
                if (folder := name.partition("/")[0]) in arrays:
                    arrays[folder][Path(name).stem] = _array(archive.read(name))
            present = (name for name in _MODELS if name == _MODEL or name in archive.namelist())
            contents = [archive.read(name) for name in present]
        for content in contents:
            _opened(io.BytesIO(content)).close()  # check these too, since Keras unpacks them
        return record, contents, arrays
    except _files.NewerFormat:
        raise
    except (zipfile.BadZipFile, *_files.DAMAGE) as error:
        raise ValueError(
            f"{path} is not a model saved by fastak, or is damaged or cut off "
            f"({type(error).__name__}: {error}). Open a .keras file with Keras itself."
        ) from None


@seeded()
def load_model(
    content: bytes, custom_objects: Mapping[str, Any], *, trusted: bool = False
) -> keras.Model:
    """Load a Keras file's model. Old pickles call this, so keep its place and its arguments."""
    with tempfile.TemporaryDirectory(prefix="fastak-") as folder:
        inner = Path(folder, _MODEL)
        inner.write_bytes(content)
        try:
            return keras.saving.load_model(
                inner, dict(custom_objects), compile=False, safe_mode=not trusted
            )
        except (TypeError, ValueError) as error:
            missing = _unknown_classes(_config(content), custom_objects)
            if not missing:
                raise
            raise ValueError(
                f"The model uses {', '.join(missing)}, whose code is not in the file. Pass "
                f"custom_objects={{{', '.join(f'{name!r}: {name}' for name in missing)}}}."
            ) from error


def _opened(file: BinaryIO) -> zipfile.ZipFile:
    """Open a zip archive, unless it would unpack to more than its size or outside its folder."""
    size, archive = file.seek(0, io.SEEK_END), zipfile.ZipFile(file)
    for entry in archive.infolist():
        name = PureWindowsPath(entry.filename)  # handles both kinds of separator
        if name.anchor or ".." in name.parts:
            raise ValueError(f"the entry {entry.filename!r} leads out of its folder")
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"the entry {entry.filename!r} is compressed")
    if sum(max(entry.file_size, entry.compress_size) for entry in archive.infolist()) > size:
        raise ValueError("its entries claim more bytes than it has")
    return archive


def _array(content: bytes) -> np.ndarray:
    """Load an array, checking its size first: `np.load` allocates whatever the header claims."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError("an array claims more bytes than it has")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _config(content: bytes) -> list[dict[str, Any]]:
    """List every serialised object in a Keras file, at any depth."""
    objects: list[dict[str, Any]] = []

    def collect(found: dict[str, Any]) -> dict[str, Any]:
        if "class_name" in found:
            objects.append(found)
        return found

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("config.json"), object_hook=collect)
    return objects


def _unknown_classes(objects: list[dict[str, Any]], known: Mapping[str, Any]) -> list[str]:
    names = set()
    for found in objects:
        function = found["class_name"] == "function"
        name = found["config"] if function else found.get("registered_name")
        own = function or not str(found.get("module")).startswith("keras")
        if name and own and keras.saving.get_registered_object(name, dict(known)) is None:
            names.add(str(name))
    return sorted(names)


def users_code(model: keras.Model) -> dict[str, Any]:
    """Return the classes and functions that `load_model` needs as `custom_objects`."""
    found: Iterator[Any] = (
        code
        for layer in sublayers(model)
        for code in (
            type(layer),
            *(getattr(layer, key, None) for key in ("activation", "function")),
        )
    )
    named = (code for code in found if getattr(code, "__name__", "<").isidentifier())
    return {code.__name__: code for code in named if not (is_keras(code) or is_fastak(code))}
