"""Where TensorFlow would run every family's step, validation pass and predictor, on every rung."""

from unittest import mock

import keras
import numpy as np
import pytest

from fastak._records import Member
from fastak.backend import Gpu, KernelManager, device_status, framework
from fastak.backend.fallback import _self_test
from fastak.backend.fallback._status import CUDNN_KINDS, Fallbacks
from fastak.blocks.pretrained._applications import Application
from fastak.data import inputs_of
from fastak.serving import Predictor
from fastak.training import TrainRequest
from fastak.training._assembly import assemble
from tests.families import FAMILIES, GRADIENT_FREE, trainer_of
from tests.helpers import only_tensorflow

pytestmark = only_tensorflow

RUNGS = {
    "cudnn": Fallbacks(),
    "cudnn without XLA": Fallbacks(no_xla=True),
    "generic": Fallbacks(CUDNN_KINDS),
    "generic without XLA": Fallbacks(CUDNN_KINDS, no_xla=True),
    "replicas": Fallbacks(),
}
QUICK = [("MNIST", "generic without XLA"), ("Text RNN", "cudnn"), ("Forecast RNN", "cudnn")]


def marks_of(family, rung):
    """CI has every family on the rung where TensorFlow places each operation by itself."""
    if (family, rung) in QUICK:
        return []
    return [pytest.mark.slow, *[pytest.mark.nightly] * (rung != "cudnn without XLA")]


CASES = [
    pytest.param(family, rung, marks=marks_of(family, rung))
    for family in FAMILIES
    for rung in RUNGS
    if family not in GRADIENT_FREE
]
# Tensors of one batch that cross the bus in a step, for each replica. For a masked cuDNN RNN, Keras
# adds those of checking the mask and counting its steps.
MAX_CROSSINGS, MAX_WITH_MASKED_CUDNN = 15, 30
_FIRST_LAYERS = 47


@pytest.fixture
def traced(monkeypatch):
    """With a T4 pretended, compiled functions are traced, placed, and not run."""
    import tensorflow as tf

    from fastak.backend.tensorflow import _programs
    from tests.backend.placement import place

    class Placed(Exception):
        pass

    def trace(compiled, *arguments):
        arguments = _programs._tensors(arguments)
        given = arguments[0] if isinstance(arguments[0], dict) else {}
        # The columns come first, since "columns" does in the alphabet.
        counts = (len(tf.nest.flatten(part)) for part in (given.get("columns", ()), given))
        raise Placed(place(compiled._function.get_concrete_function(*arguments), *counts))

    def placement_of(call):
        tracing = mock.patch.object(_programs._Compiled, "__call__", trace)
        with tracing, pytest.raises(Placed) as raised:
            call()
        return raised.value.args[0]

    def shortened(network, *arguments):
        """The rest of these networks repeats the same layers, and takes minutes to trace."""
        whole = build(network, *arguments)
        short = keras.Model(whole.input, whole.layers[_FIRST_LAYERS].output)
        kinds = [{type(layer) for layer in model.layers} for model in (short, whole)]
        assert kinds[0] == kinds[1]
        return short

    build = Application.build
    monkeypatch.setattr(Application, "build", shortened)
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("T4", (7, 5))])
    monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: None)
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    return placement_of


@pytest.mark.parametrize(("family", "rung"), CASES)
def test_nothing_that_reads_resident_data_falls_to_the_host(family, rung, traced):
    import tensorflow as tf

    device_status.fallbacks, settings = RUNGS[rung], {}
    if rung == "replicas":
        settings["replicas"] = framework.replicas(
            tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        )
    trainer = trainer_of(family, 400, **settings)
    run, values, rows = (
        trainer.problem.kernels.run,
        trainer.problem.describe({}).values,
        np.arange(32),
    )
    compiled = run(lambda: trainer.programs.get(values))
    feed = compiled.feed(TrainRequest(values, trainer.problem.dataset.folds), [0])
    predictor = Predictor(
        trainer.problem.dataset.specs, lambda: compiled.model, trainer.problem.kernels
    )
    inputs = trainer.problem.dataset.source.take(
        rows, *inputs_of(trainer.problem.dataset.specs)
    ).values()

    def alone(loop):
        """Each loop's body is called once a batch, whether or not XLA compiles the whole."""
        loops = framework.compile_loops([loop], compiled._program.variables, compiled.config)
        return traced(lambda: run(lambda: loops(feed.probe().arguments, np.ones((1, 1), "int32"))))

    step, validation, keeping = map(alone, compiled._program.loops)
    prediction = traced(lambda: predictor.outputs(list(inputs))) if not settings else validation
    for found in (step, validation):
        assert found.resident_on_host == []
        assert found.resident_reads
    assert keeping.crossings.total() == 0
    if rung == "generic" and family != "Text RNN":
        assert not step.types  # XLA has the whole loop
    assert ("CudnnRNNV3" in step.types) == (family.endswith("RNN") and "generic" not in rung)
    masked = family == "Text RNN" and "generic" not in rung
    most = MAX_WITH_MASKED_CUDNN if masked else MAX_CROSSINGS
    for found in (step, validation, prediction):
        assert found.crossings.total() <= most * (1 + bool(settings)), found.crossings


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=pytest.mark.slow) if "Res" in f else f for f in GRADIENT_FREE]
)
def test_trees_and_linear_models_stay_on_the_cpu(family, traced):
    trainer = trainer_of(family, 40 if "Res" in family else 400)
    values, specs = trainer.problem.describe({}).values, trainer.problem.dataset.specs
    result = trainer.run(TrainRequest(values, trainer.problem.dataset.folds, 1))
    assert result.error is None
    assert trainer.programs.get(values).config.cpu

    members = [Member(values, 1.0, 1, result.weights)]
    predictor = Predictor(
        specs, lambda: assemble(trainer.problem.graph, specs, members), KernelManager()
    )
    assert predictor.kernels_name == ("cudnn" if "Res" in family else "none")
    if "Res" in family:
        inputs = list(trainer.problem.dataset.source.take(np.arange(8), *inputs_of(specs)).values())
        assert traced(lambda: predictor.outputs(inputs)).crossings.total() <= MAX_CROSSINGS


def test_the_registry_test_sees_a_gather_that_would_fall_to_the_host():
    import tensorflow as tf

    from tests.backend.placement import place

    gather = tf.function(lambda column, rows: tf.gather(column, rows + 1))
    found = {
        dtype: place(gather.get_concrete_function(tf.zeros(9, dtype), tf.zeros(99, "int32")), 1)
        for dtype in ("uint8", "float32")
    }
    assert found["uint8"].resident_on_host == ["GatherV2 of uint8"]
    assert (found["float32"].resident_on_host, found["float32"].crossings.total()) == ([], 1)
