"""In a process of its own, since pytest has its hands on warnings and logging."""

import pytest

from tests.helpers import start_python

SCRIPT = """
import gc, logging, os, random, signal, sys, tempfile, warnings
import keras, keras_tuner, numpy as np

def state():
    loggers = [logging.getLogger(name) for name in ("", "absl", "jax", "tensorflow")]
    seeds = keras.src.random.seed_generator.global_seed_generator().state
    return {
        "random": random.getstate(),
        "numpy": (repr(np.random.get_state()[1:3]), np.geterr(), np.get_printoptions()),
        "keras": (keras.config.dtype_policy().name, keras.config.floatx(), str(seeds.numpy())),
        "logging": [(x.level, list(x.handlers), list(x.filters)) for x in loggers],
        "warnings": list(warnings.filters),
        "process": (dict(os.environ), os.getcwd(), os.listdir(), sys.stdout, gc.isenabled()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        **{f"{k.__name__}.{n}": x for k in classes for n, x in vars(k).items() if callable(x)},
    }

modules = keras, keras.layers, keras.optimizers, keras.callbacks, keras.initializers, keras_tuner
classes = {k for m in modules for x in vars(m).values() if isinstance(x, type) for k in x.__mro__}
before = state()
import fastak as ak
changed = {name for name, now in state().items() if now != before.get(name)}
print("By the import:", sorted(changed - {"BaseConv.convolution_op"}))  # which docs/gpu.md tells of
print("Variables:", sorted(os.environ.keys() - before["process"][0].keys()))
from tests.helpers import reviews, stripes
from tests.serving.models import sales, shop

os.chdir(sys.argv[1])
warnings.simplefilter("always")
long = {"time_column": "day", "series_column": "shop"}
before, few = state(), {"epochs": 8, "validation_split": 0.25}
for model, x, y in [
    (ak.ImageClassifier(max_trials=6, augment=True), *stripes()),
    (ak.StructuredDataRegressor(max_trials=3, tuner="random", seed=0), *shop()),
    (ak.TextClassifier(max_trials=2), *reviews()),
    (ak.TimeseriesForecaster(max_trials=2, **long), sales(), "units"),
]:
    model.fit(x, y, **few).predict(x)
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder + "/model")
        ak.load(folder + "/model").predict(x)
    print("Changed:", [name for name, now in state().items() if now != before.get(name)])
"""


@pytest.mark.slow
def test_a_fit_warns_of_nothing_and_leaves_the_callers_settings_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Keras sets this one on some backends
    process = start_python("-c", SCRIPT, tmp_path)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert "By the import: ['process']" in output
    assert "Variables: ['XLA_PYTHON_CLIENT_PREALLOCATE']" in output
    assert [line for line in output.splitlines() if "Changed" in line] == ["Changed: []"] * 4
    noise = ("warning:", "retracing", "deprecat")
    lines = [line for line in errors.splitlines() if "absl::InitializeLog" not in line]
    assert [line for line in lines if any(word in line.lower() for word in noise)] == []
