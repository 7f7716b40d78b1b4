"""Each export format: how Keras writes it, and how its real runtime runs it."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from fastak import _startup
from fastak.backend import release_memory, tensorflow_serving

_GARBAGE_BYTES = 150e6  # a judgement, since a collection takes a few tenths of a second

Runner = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]  # outputs in the model's order


@dataclass(frozen=True)
class ExportFormat:
    """How to write and run one format. `needs` maps each module to the package that has it."""

    keras_name: str
    suffix: str
    needs: Mapping[str, str]
    open: Callable[[Path], Runner]
    settings: Callable[[], Mapping[str, Any]] = dict
    converting: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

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
    options.log_severity_level = 4  # an error is raised too
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _keeping_selections() -> contextlib.AbstractContextManager[Any]:
    """Stop tf2onnx from writing `where` as products, through which the other side's NaN leaks."""
    node = importlib.import_module("tf2onnx.graph").Node
    read = node.get_attr_value

    def answer(self: Any, name: str, default: Any = None) -> Any:
        return name == "handles_nan" or read(self, name, default)

    return mock.patch.object(node, "get_attr_value", answer)


def _freeing_copies() -> contextlib.AbstractContextManager[Any]:
    """Collect the copy of the graph that tf2onnx makes before each of its dozens of optimisations.

    They are full of cycles, and Python, which counts objects and not bytes, would let them pile up.
    """
    sizes: list[int] = []

    def deepcopy(value: Any) -> Any:
        nodes = value.get_nodes() if hasattr(value, "get_nodes") else ()
        sizes.append(sum(node.op.ByteSize() for node in nodes))
        if sum(sizes) > _GARBAGE_BYTES:
            del sizes[:-1]
            release_memory()
        return copy.deepcopy(value)

    return mock.patch("tf2onnx.optimizer.copy", SimpleNamespace(deepcopy=deepcopy))


@contextlib.contextmanager
def _mending_tf2onnx() -> Iterator[None]:
    with _keeping_selections(), _freeing_copies():
        yield


def _litert(path: Path) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner("serving_default")
    return _numbered(lambda inputs: runner(**inputs))


FORMATS = {
    "saved_model": ExportFormat("tf_saved_model", "", {}, _saved_model),
    "onnx": ExportFormat(
        "onnx",
        ".onnx",
        {"tf2onnx": "tf2onnx", "onnxruntime": "onnxruntime"},
        _onnx,
        lambda: {"opset_version": 18},
        _mending_tf2onnx,
    ),
    "litert": ExportFormat(
        "litert",
        ".tflite",
        {"ai_edge_litert": "ai-edge-litert"},
        _litert,
        lambda: tensorflow_serving().LITERT_SETTINGS,
    ),
}
