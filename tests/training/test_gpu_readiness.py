"""What makes training fast on a GPU, checked without one."""

import re
import types
import warnings
from concurrent.futures import Future

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import ExecutionConfig, Gpu, KernelManager, device_status, framework
from fastak.backend.fallback import _manager, _self_test
from fastak.backend.fallback._manager import BuildOnlyKernels
from fastak.backend.kernels import _training
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.data import Splitting
from fastak.training import TrainRequest, _layout
from fastak.training._compiled import CompiledModel
from fastak.training.device import _dataset, _feature_cache
from tests.helpers import (
    BACKEND,
    QUICK,
    clusters,
    only_jax,
    only_tensorflow,
    only_torch,
    small,
    stripes,
    trainer_for,
)

AUGMENTATION = ak.ImageAugmentation(0.1, True, True, 0.1, 0.1, 0.1, cutout_factor=0.2)


@pytest.fixture
def trainer(pretend_gpu):
    return trainer_for(ak.ImageClassifier(augment=AUGMENTATION), *stripes(400))


@pytest.fixture
def compiled(trainer, monkeypatch):
    """The step that an H100 would run."""
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("H100", (9, 0))])
    monkeypatch.setattr(_training, "_SMALL_PATCH", 0)
    monkeypatch.setattr(_manager, "_MIN_FLOPS_FOR_HALF_PRECISION", 1)
    compiled = trainer.problem.kernels.run(
        lambda: trainer.programs.get(trainer.problem.describe({}).values, 1, epochs=1000)
    )
    assert compiled.config.xla
    assert any(isinstance(layer, ak.layers.Augment) for layer in compiled.model.layers)
    return compiled


def first_call(compiled):
    folds = compiled._problem.dataset.folds
    return compiled.feed(TrainRequest(compiled._info.values, folds), [0]).probe()


@only_tensorflow
def test_whole_epochs_compile_under_xla(compiled):
    import tensorflow as tf

    arguments, counts = first_call(compiled)
    whole = compiled._loops._program._function
    program = whole.experimental_get_compiler_ir(arguments, tf.constant(counts))("hlo")
    assert re.search(r"bf16\S* convolution\(", program)
    assert "gather(" in program
    assert not re.search(r"\b(outfeed|infeed|send|recv)\(", program)


@only_jax
def test_whole_epochs_lower_for_cuda_with_no_host_callback(compiled):
    state = [variable.value for variable in compiled._program.variables]
    traced = compiled._loops.program.trace(state, *first_call(compiled))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert re.search("stablehlo.convolution.*bf16", program)
    assert "callback" not in program
    # Training may round to TF32, and scoring may not. Only scoring has float32 convolutions.
    products = re.findall(r"stablehlo.dot_general.*", program)
    assert {"HIGHEST" in product for product in products} == {False, True}
    assert not re.search("stablehlo.convolution.*f32>", program)


@pytest.fixture
def calls(monkeypatch):
    """The counts of each call to the device, which may transfer nothing unasked."""
    found, call = [], CompiledModel._call

    def counted(compiled, arguments, counts):
        found.append(counts.sum(axis=0))
        if BACKEND == "jax" and len(found) > 4:
            import jax

            with jax.transfer_guard("disallow"):
                return call(compiled, arguments, counts)
        return call(compiled, arguments, counts)

    monkeypatch.setattr(CompiledModel, "_call", counted)
    return found


def test_a_run_of_cheap_epochs_is_one_call(trainer, clock, calls):
    clock.step = 1e-4
    request = TrainRequest(trainer.problem.describe({}).values, trainer.problem.dataset.folds, 16)
    first = trainer.run(request)
    calls.clear()
    again = trainer.run(request)
    assert [list(counts) for counts in calls] == [[16 * 10, 16 * 2, 16]]
    assert len(again.history["val_loss"]) == 16
    assert again.history == first.history  # which took several calls


@pytest.mark.parametrize("folds", [False, True])
def test_the_best_epoch_of_a_call_is_the_one_that_calls_of_one_epoch_find(
    folds, clock, monkeypatch
):
    def result():
        rng, clock.step = np.random.default_rng(0), 1e-5
        splitting = Splitting() if folds else Splitting(fraction=0.3)
        x, y = rng.normal(size=(200, 30)), np.arange(200) % 2
        trainer = trainer_for(
            small(learning_rate=0.03), x + 0.3 * y[:, None], y, splitting=splitting
        )
        return trainer.run(TrainRequest({}, trainer.problem.dataset.folds, 14, width=2))

    together = result()
    monkeypatch.setattr(_layout, "_MAX_EPOCHS", 1)
    alone = result()
    assert 1 < together.best_epoch == alone.best_epoch < 14
    assert together.scores == pytest.approx(alone.scores, rel=1e-5)
    pairs = (keras.tree.flatten([each.weights, each.predictions]) for each in (together, alone))
    for found, expected in zip(*pairs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_longer_training_sends_and_reads_only_a_few_numbers_more(trainer, clock, monkeypatch):
    def counted(function, totals):
        def call(given, **how):
            found = function(given, **how)
            arrays = found if isinstance(found, list) else [given]
            totals[-1] += sum(array.nbytes for array in arrays)
            return found

        return call

    sent, read, problem, clock.step = [0], [0], trainer.problem, 1e-4
    monkeypatch.setattr(framework, "to_device", counted(framework.to_device, sent))
    monkeypatch.setattr(framework, "to_host", counted(framework.to_host, read))
    values = problem.describe({}).values
    for epochs in (16, 16, 32):
        sent.append(0), read.append(0)
        assert trainer.run(TrainRequest(values, problem.dataset.folds, epochs)).error is None
    assert 0 < (read[-1] - read[-2]) / 16 < 100  # a loss, and two sums for each batch
    assert 0 < (sent[-1] - sent[-2]) / 16 < 2 * problem.rows  # their order would take twice that
    assert read[-1] > 4 * problem.describe(values).parameters


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch trains one model at a time")
def test_survivors_are_regrouped_without_their_state_passing_the_host(request, monkeypatch):
    def results():
        trainer = trainer_for(small(learning_rate=None), *clusters(128, noise=1.0))
        rates = [{"learning_rate": rate} for rate in (4e-3, 1e-3, 2e-3, 8e-3)]
        first, *others = (trainer.problem.describe(values).values for values in rates)
        folds = trainer.problem.dataset.folds
        return trainer.run(TrainRequest(first, folds, 8, companions=others, width=2)).all

    expected, pack, packed = results(), CompiledModel.pack, []
    request.getfixturevalue("pretend_gpu")
    monkeypatch.setattr(CompiledModel, "pack", lambda *a: packed.append(pack(*a)) or packed[-1])
    found = results()
    assert [state.is_on_host for state in packed] == [True, True, False]
    assert [result.epochs for result in found] == [8, 2, 2, 8]
    for result, other in zip(found, expected, strict=True):
        assert result.scores == pytest.approx(other.scores, rel=1e-4)


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch compiles nothing")
def test_only_a_long_run_waits_for_cudnn_to_be_tuned(trainer):
    values, get = trainer.problem.describe({}).values, trainer.programs.get
    epochs = _training.STEPS_TO_TUNE * trainer.problem.batch_size / trainer.problem.rows
    short = get(values, 1, 0.9 * epochs)
    assert not short.config.tunes
    assert get(values, 1, 1.9 * epochs) is short  # compiling again has to be won back as well
    long = get(values, 1, 2.1 * epochs)
    assert long.config.tunes
    assert get(values, 1, 1) is long


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch compiles nothing")
@pytest.mark.parametrize(("choice", "kernels"), [("auto", "generic"), ("cudnn", "cudnn")])
def test_kernels_says_what_a_short_search_has_chosen(choice, kernels, pretend_gpu):
    x, y = stripes()
    model = ak.ImageClassifier(max_trials=1, seed=0, verbose=0, kernels=choice).fit(x, y, **QUICK)
    assert (model.kernels_, model.score(x, y) > 0.9) == (kernels, True)


@pytest.mark.parametrize("kernels", ["auto", "cudnn"])
def test_a_model_without_convolutions_is_compiled_once_however_long_it_trains(kernels, pretend_gpu):
    programs = trainer_for(small(), *clusters(), kernels=kernels).programs
    assert programs.get({}, 1, 1) is programs.get({}, 1, 1e6)


def test_large_images_are_never_cut_into_patches(pretend_gpu):
    layers = [keras.Input((224, 224, 64)), keras.layers.Conv2D(64, 3)]
    model, kernels = keras.Sequential(layers), KernelManager()
    assert [kernels.tuning_pays(model, rows, 10) for rows in (4, 1024)] == [
        BACKEND == "torch",
        True,
    ]


@pytest.mark.parametrize(
    ("steps", "choice", "cudnn"), [(3, "auto", 0), (3, "cudnn", 1), (24, "auto", 1)]
)
def test_a_short_window_is_read_without_cudnn(steps, choice, cudnn, pretend_gpu):
    both = keras.layers.Bidirectional(keras.layers.LSTM(4))
    KernelManager(choice).prepare(keras.Sequential([keras.Input((steps, 2)), both]))
    assert bool(both.forward_layer.use_cudnn) == bool(both.backward_layer.use_cudnn) == cudnn


@only_tensorflow
def test_tensorflow_predicts_without_tf32_and_leaves_the_setting_alone(classifier, monkeypatch):
    import tensorflow as tf

    from fastak.backend.tensorflow import _programs

    allowed, tensors = [], _programs._tensors
    is_allowed = tf.config.experimental.tensor_float_32_execution_enabled
    monkeypatch.setattr(_programs, "_tensors", lambda x: allowed.append(is_allowed()) or tensors(x))
    classifier.predict(stripes()[0])
    assert (set(allowed), is_allowed()) == ({False}, True)


@only_jax
def test_jax_predicts_in_full_float32_on_a_gpu(pretend_gpu):
    import jax

    seen = []
    config = ExecutionConfig(gpu=True)
    framework.compile_call(
        lambda: [seen.append(jax.config.jax_default_matmul_precision)], [], config
    )()
    assert (seen, jax.config.jax_default_matmul_precision) == (["float32"], None)


def test_waiting_for_the_upload_is_charged_to_no_model(trainer, clock, monkeypatch):
    class SlowUpload(Future):
        def result(self):
            clock.now += vars(self).pop("seconds", 0)
            return super().result()

    def upload(function, source):
        future = SlowUpload()
        future.seconds = 8
        future.set_result(function(source))
        return future

    monkeypatch.setattr(_dataset, "in_background", upload)
    result = trainer.run(
        TrainRequest(trainer.problem.describe({}).values, trainer.problem.dataset.folds, epochs=1)
    )
    assert result.setup_seconds == pytest.approx(clock.compiling, abs=0.1)
    assert result.seconds == pytest.approx(clock.now - 8)


def test_a_process_that_only_builds_records_no_self_test(trainer, monkeypatch):
    monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: pytest.fail("probed"))
    kernels = trainer.problem.kernels = BuildOnlyKernels("auto", Gpu("T4", (7, 5)))
    model = trainer.problem.graph.build(
        fixed_hyperparameters({}), trainer.problem.dataset.specs, 0
    ).model
    kernels.run(lambda: kernels.prepare_for_export(model, model))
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


@only_torch
def test_pytorch_predicts_without_tf32_and_without_its_warning_about_rnns():
    import torch

    def function():
        warnings.warn("RNN module weights are not part of single contiguous chunk", stacklevel=1)
        return [torch.backends.cudnn.conv.fp32_precision]

    assert framework.compile_call(function, [], ExecutionConfig(gpu=True))() == ["ieee"]
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
