"""Each export format: how Keras writes it, and how its real runtime runs it."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fastak import _startup
from fastak.backend import keras_internals, tensorflow_serving

Runner = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]  # outputs in the model's order


@dataclass(frozen=True)
class ExportFormat:
    """How to write and run one format. `needs` maps each module to the package that has it."""

    suffix: str
    needs: Mapping[str, str]
    open: Callable[[Path], Runner]
    write: Callable[[keras.Model, Path, Sequence[str]], None]  # given the outputs' names, if any

    def check_installed(self, name: str) -> None:
        if missing := [
            p for module, p in self.needs.items() if not importlib.util.find_spec(module)
        ]:
            raise ImportError(
                f"format={name!r} needs more packages: pip install {' '.join(missing)}. Save the "
                "model first, and restart Python afterwards: they may replace protobuf."
            )
        if self.needs:
            _startup.check_not_replaced("protobuf", "google.protobuf")


def _numbered(run: Runner) -> Runner:
    """Sort a runner's `output_0`, `output_1` and so on, which come in any order."""

    def ordered(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(sorted(run(inputs).items(), key=lambda item: (len(item[0]), item[0])))

    return ordered


def _saved_model(path: Path) -> Runner:
    return _numbered(tensorflow_serving().open_saved_model(path))


def _onnx(path: Path) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # silent, since errors are also raised
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _write_with_keras(
    model: keras.Model, path: Path, names: Sequence[str], form: str, **settings: Any
) -> None:
    if names:
        model = keras.Model(model.input, dict(zip(names, model.outputs, strict=True)))
    keras_internals.mark_as_called(model)
    model.export(str(path), form, verbose=False, **settings)


def _write_saved_model(model: keras.Model, path: Path, names: Sequence[str]) -> None:
    _write_with_keras(model, path, names, "tf_saved_model")


def _write_litert(model: keras.Model, path: Path, names: Sequence[str]) -> None:
    _write_with_keras(model, path, names, "litert", **tensorflow_serving().LITERT_SETTINGS)


def _write_onnx(model: keras.Model, path: Path, names: Sequence[str]) -> None:
    from fastak.serving.export.onnx._writing import write

    write(model, path, names)


def _litert(path: Path) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner("serving_default")
    return _numbered(lambda inputs: runner(**inputs))


FORMATS = {
    "saved_model": ExportFormat("", {}, _saved_model, _write_saved_model),
    "onnx": ExportFormat(
        ".onnx", {"tf2onnx": "tf2onnx", "onnxruntime": "onnxruntime"}, _onnx, _write_onnx
    ),
    "litert": ExportFormat(".tflite", {"ai_edge_litert": "ai-edge-litert"}, _litert, _write_litert),
}
