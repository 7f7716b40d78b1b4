"""Runs exports with their own runtimes, from their JSON alone: run_export.py PATH..."""

import json
import pickle
import sys
from pathlib import Path


def run(path, inputs):
    described = path / "fastak.json" if path.is_dir() else Path(f"{path}.json")
    description = json.loads(described.read_text())
    feed = {
        entry["name"]: x if entry["dtype"] == "string" else x.astype(entry["dtype"])
        for entry, x in zip(description["inputs"], inputs, strict=True)
    }
    names = [entry["name"] for entry in description["outputs"]]
    if description["format"] == "onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(names, feed)
    if description["format"] == "litert":
        from ai_edge_litert.interpreter import Interpreter

        found = Interpreter(str(path)).get_signature_runner()(**feed)
        return [found[name] for name in names]
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    found = loaded.signatures["serving_default"](**{n: tf.constant(x) for n, x in feed.items()})
    return [found[name].numpy() for name in names]


if __name__ == "__main__":
    sys.modules["fastak"] = None  # so that importing it fails
    for name in sys.argv[1:]:
        given = pickle.loads(Path(f"{name}.in").read_bytes())
        Path(f"{name}.out").write_bytes(pickle.dumps(run(Path(name), given)))
