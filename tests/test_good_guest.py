"""In a process of its own, since pytest has its hands on warnings and logging."""

import pytest

from tests.helpers import start_python

SCRIPT = """
import gc, logging, os, random, signal, sys, tempfile, warnings
import fastak as ak, keras, numpy as np
from tests.helpers import reviews, stripes
from tests.serving.models import sales, shop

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
    }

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
    print("Changed:", [name for name, now in state().items() if now != before[name]])
"""


@pytest.mark.slow
def test_a_fit_warns_of_nothing_and_leaves_the_callers_settings_alone(tmp_path):
    process = start_python("-c", SCRIPT, tmp_path)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert [line for line in output.splitlines() if "Changed" in line] == ["Changed: []"] * 4
    noise = ("warning:", "retracing", "deprecat")
    lines = [line for line in errors.splitlines() if "absl::InitializeLog" not in line]
    assert [line for line in lines if any(word in line.lower() for word in noise)] == []
