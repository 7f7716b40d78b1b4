"""What makes training fast on a GPU, checked without one."""

import re
import types

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import Gpu, device_status, framework
from fastak.backend.fallback import _manager, _self_test, _status
from fastak.backend.fallback._manager import BuildOnlyKernels
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.training import TrainRequest, _program_cache
from fastak.training._compiled import CompiledModel
from fastak.training.device import _feature_cache
from tests.helpers import BACKEND, only_jax, only_tensorflow, stripes, trainer_for

AUGMENTATION = ak.ImageAugmentation(0.1, True, True, 0.1, 0.1, 0.1, cutout_factor=0.2)
STEP_ARGUMENTS = (np.zeros(32, "int32"), np.int32(0))


@pytest.fixture
def trainer(pretend_gpu):
    return trainer_for(ak.ImageClassifier(augment=AUGMENTATION), *stripes(400))


@pytest.fixture
def compiled(trainer, monkeypatch):
    """The step that an H100 would run."""
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("H100", (9, 0))])
    monkeypatch.setattr(_manager, "_MIN_FLOPS_FOR_HALF_PRECISION", 1)
    compiled = trainer.problem.kernels.run(
        lambda: trainer.programs.get(trainer.problem.describe({}).values)
    )
    assert compiled.config.xla or BACKEND == "jax"  # where Python queues the compiled steps
    assert any(isinstance(layer, ak.layers.Augment) for layer in compiled.model.layers)
    return compiled


@only_tensorflow
def test_the_whole_step_compiles_under_xla(compiled):
    import tensorflow as tf

    step = tf.function(compiled.step.train, jit_compile=True, autograph=False)
    arguments = map(tf.convert_to_tensor, STEP_ARGUMENTS)
    program = step.experimental_get_compiler_ir(compiled.data._data, *arguments)("hlo")
    assert re.search(r"bf16\S* convolution\(", program)
    assert "gather(" in program
    assert not re.search(r"\b(outfeed|infeed|send|recv)\(", program)


@only_jax
def test_the_whole_step_lowers_for_cuda_with_no_host_callback(compiled):
    import jax

    variables = compiled.step.variables
    step = jax.jit(framework.purify(compiled.step.train, variables))
    state = [variable.value for variable in variables]
    traced = step.trace(state, compiled.data._data, *STEP_ARGUMENTS)
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert re.search("stablehlo.convolution.*bf16", program)
    assert "stablehlo.gather" in program
    assert "callback" not in program


def test_an_epoch_sends_only_indices_and_reads_back_once_an_execution(trainer, monkeypatch):
    placed, sent, fetches = [], [], []
    place, fetch, compile_steps, train = (
        framework.to_device,
        framework.to_host,
        framework.compile_steps,
        CompiledModel.train,
    )

    def spying(*arguments):
        steps = compile_steps(*arguments)

        def run(data, *rest):
            assert {id(column) for column in data.values()} == set(map(id, placed))
            sent.append(rest)
            if BACKEND == "jax" and len(sent) > 1:
                import jax

                with jax.transfer_guard("disallow"):  # any transfer that the code does not ask for
                    return steps(data, *rest)
            return steps(data, *rest)

        return run

    def counted(*arguments):
        before = len(fetches)
        found = train(*arguments)
        assert len(fetches) == before + 1
        return found

    trainer.problem.kernels.run(lambda: trainer.problem.kernels._verify(["convolution"]))
    monkeypatch.setattr(
        framework, "to_device", lambda array: placed.append(place(array)) or placed[-1]
    )
    monkeypatch.setattr(framework, "to_host", lambda tensors: fetches.append(1) or fetch(tensors))
    monkeypatch.setattr(framework, "compile_steps", spying)
    monkeypatch.setattr(CompiledModel, "train", counted)
    for decay in (0.0, 0.2):
        values = trainer.problem.describe({"weight_decay": decay}).values
        assert (
            trainer.run(TrainRequest(values, trainer.problem.dataset.folds, epochs=2)).error is None
        )

    assert [str(np.asarray(column).dtype) for column in placed] == ["uint8", "float32", "float32"]
    assert {array.dtype.name for arrays in sent for array in arrays} == {"int32"}
    assert sum(count for *_, count in sent) == 2 * (20 + 20)  # to train, and to settle batch norm
    assert len(sent) < 40


def test_an_epoch_that_ends_no_trial_reads_back_a_few_numbers(trainer, monkeypatch):
    def counted(tensors):
        found = to_host(tensors)
        read[-1] += sum(array.nbytes for array in found)
        return found

    read, to_host, problem = [0], framework.to_host, trainer.problem
    monkeypatch.setattr(framework, "to_host", counted)
    values = problem.describe({}).values
    for epochs in (7, 7, 8):  # enough steps that batch norm is not recalibrated
        read.append(0)
        assert trainer.run(TrainRequest(values, problem.dataset.folds, epochs)).error is None
    assert 4 * 5 <= read[-1] - read[-2] < 100  # a loss, and two scores on two sets of rows
    assert read[-1] > 4 * problem.describe(values).parameters


def test_self_tests_and_the_upload_are_charged_to_no_model(trainer, clock, monkeypatch):
    def slow(function):
        def call(*arguments, **keywords):
            clock.now += 8
            return function(*arguments, **keywords)

        return call

    monkeypatch.setattr(_status, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(_self_test, "self_test", slow(lambda *arguments, **how: None))
    monkeypatch.setattr(_program_cache, "DeviceDataset", slow(_program_cache.DeviceDataset))
    result = trainer.run(
        TrainRequest(trainer.problem.describe({}).values, trainer.problem.dataset.folds, epochs=1)
    )
    assert clock.now > 3 * 8
    assert result.setup_seconds == pytest.approx(clock.compiling, abs=0.1)
    assert result.seconds == pytest.approx(clock.now - 3 * 8)


def test_a_process_that_only_builds_records_no_self_test(trainer, monkeypatch):
    monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: pytest.fail("probed"))
    kernels = trainer.problem.kernels = BuildOnlyKernels("auto", Gpu("T4", (7, 5)))
    model = trainer.problem.graph.build(
        fixed_hyperparameters({}), trainer.problem.dataset.specs, 0
    ).model
    kernels.run(lambda: kernels.prepare(model))
    assert not device_status.tested


def test_frozen_features_go_to_a_gpu_in_large_batches(trainer, monkeypatch):
    def forward(images):
        sizes.append(len(images))
        return [keras.ops.zeros((len(images), 2))]

    sizes = []
    monkeypatch.setattr(_feature_cache.FeatureCache, "_compile", lambda *arguments: forward)
    column = next(iter(trainer.problem.dataset.source.columns))
    frozen = types.SimpleNamespace(
        name="net",
        column=column,
        columns=[column],
        flops=1,
        placeholder=keras.Input((2,)),
        is_zero_shot=False,
    )
    assert trainer.programs.features.of(frozen).shape == (400, 2)
    assert sizes == [128] * 4
