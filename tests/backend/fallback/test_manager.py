"""Training and predicting through device faults."""

import gc
import warnings
import weakref

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import Fault, classify, device_status, framework
from fastak.backend.fallback import _self_test
from fastak.backend.kernels import _training
from fastak.training import _layout
from fastak.training._compiled import CompiledModel
from tests.backend.fallback.faults import (
    CUDNN,
    INSTALLATION,
    MEMORY,
    NO_ALGORITHM,
    XLA,
    fallbacks,
    fault,
)
from tests.helpers import (
    QUICK,
    Small,
    clusters,
    nightly_except,
    numpy,
    only_tensorflow,
    small,
    stripes,
    trials_of,
)


@pytest.fixture(autouse=True)
def _always_cudnn(monkeypatch):
    """These short runs would otherwise pass it over."""
    monkeypatch.setattr(_training, "STEPS_TO_TUNE", 0)
    monkeypatch.setattr(_training, "_SMALL_PATCH", 0)
    monkeypatch.setattr(_training, "_SHORT_WINDOW", 0)


@pytest.fixture
def fail_in_training(monkeypatch):
    """Raise each error once, from the third epoch on, leaving garbage in the model's weights."""

    def arrange(*errors):
        waiting, steps, train = list(errors), [], CompiledModel.run

        def failing(compiled, feed, folds, stretches):
            if waiting and sum(steps) >= 6:
                compiled.model.set_weights([w * np.nan for w in compiled.model.get_weights()])
                raise waiting.pop(0)
            steps.extend(len(stretch.lr_factors) for stretch in stretches)
            return train(compiled, feed, folds, stretches)

        monkeypatch.setattr(CompiledModel, "run", failing)
        monkeypatch.setattr(_layout, "_MAX_EPOCHS", 1)
        return steps

    return arrange


@pytest.fixture
def break_convolutions(monkeypatch):
    """From the call on, a stock convolution fails."""

    def failing(*args, **kwargs):
        raise fault(NO_ALGORITHM)

    return lambda: monkeypatch.setattr(keras.src.ops, "conv", failing)


@pytest.fixture(scope="module")
def undisturbed():
    return small().fit(*clusters(), **QUICK)


@pytest.mark.slow
@pytest.mark.parametrize(
    "message", nightly_except([*CUDNN, *XLA], NO_ALGORITHM, "No DNN for stream", *XLA)
)
def test_a_fault_in_mid_training_loses_nothing(message, fail_in_training, undisturbed):
    steps = fail_in_training(fault(message))
    with pytest.warns(ak.FallbackWarning) as record:
        estimator = small().fit(*clusters(), **QUICK)
    (warning,) = fallbacks(record)
    assert message in warning
    assert estimator.kernels_ == ("generic" if message in CUDNN else "cpu")
    assert sum(steps) == 8 * 3  # it went on from its snapshot
    assert estimator.history["val_loss"] == pytest.approx(undisturbed.history["val_loss"], rel=1e-3)


@pytest.fixture
def fail_on_the_gpu(monkeypatch, pretend_gpu):
    """Every training step fails unless it is on the CPU. The self-tests do not show that."""

    def arrange(message, spared=lambda compiled: compiled.config.cpu):
        train = CompiledModel.run

        def failing(compiled, *arguments):
            if not spared(compiled):
                raise fault(message)
            return train(compiled, *arguments)

        monkeypatch.setattr(CompiledModel, "run", failing)
        monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: None)

    return arrange


@pytest.fixture
def fail_self_tests(monkeypatch, pretend_gpu):
    """Self-tests and real steps fail alike. `broken` takes the kind, `generic` and `xla`."""
    train = CompiledModel.run

    def arrange(message, broken):
        def probe(family, *, generic, xla):
            return fault(message) if broken(family, generic, xla) else None

        def failing(compiled, *arguments):
            generic, config = device_status.fallbacks.generic, compiled.config
            for kind in () if config.cpu else ("dense", *_self_test.kinds_in(compiled.model)):
                if error := probe(kind, generic=kind in generic, xla=config.fuse):
                    raise error
            return train(compiled, *arguments)

        monkeypatch.setattr(_self_test, "self_test", probe)
        monkeypatch.setattr(CompiledModel, "run", failing)

    return arrange


def fitted_with_one_warning(estimator, x, y, **settings):
    with pytest.warns(ak.FallbackWarning) as record:
        estimator.fit(x, y, **QUICK | settings)
    (warning,) = fallbacks(record)
    assert estimator.score(x, y) > 0.9
    return warning


def convolutional(**arguments):
    x, y = stripes()
    return small(ak.ConvBlock(filters=4), learning_rate=0.01, **arguments), x / 255, y


@pytest.mark.parametrize(
    "message",
    [pytest.param(m, marks=() if "libdevice" in m else pytest.mark.slow) for m in INSTALLATION],
)
def test_a_broken_installation_ends_on_the_cpu_and_is_named(message, fail_on_the_gpu):
    fail_on_the_gpu(message)
    estimator = small()
    warning = fitted_with_one_warning(estimator, *clusters())
    assert all(part in warning for part in (message, INSTALLATION[message], "on the CPU"))
    assert ("cuDNN" in warning) == (message in CUDNN)
    assert ("nvidia-cuda-nvcc" in warning) == ("ptxas" in INSTALLATION[message])
    assert estimator.kernels_ == "cpu"
    assert estimator.export_model().predict(clusters()[0], verbose=0).shape == (120, 3)


def test_a_fault_that_the_cpu_has_too_is_an_error(fail_on_the_gpu):
    fail_on_the_gpu(NO_ALGORITHM, spared=lambda compiled: False)
    with pytest.warns(ak.FallbackWarning), pytest.raises(RuntimeError, match=NO_ALGORITHM):
        small().fit(*clusters(), **QUICK)


@pytest.mark.parametrize("family", _self_test.KERNEL_KINDS)
def test_every_self_test_needs_libdevice_as_a_real_step_does(family, monkeypatch):
    called = set()

    def spy(name):
        stock = getattr(keras.ops, name)
        monkeypatch.setattr(keras.ops, name, lambda *a, **k: called.add(name) or stock(*a, **k))

    spy("log_softmax")
    apply = framework.apply
    monkeypatch.setattr(framework, "apply", lambda o, *a: called.add(type(o)) or apply(o, *a))
    assert _self_test.self_test(family, generic=False, xla=True) is None
    assert called == {"log_softmax", type(framework.Adam())}  # on PyTorch, a subclass


@only_tensorflow
def test_a_broken_xla_costs_no_cudnn(fail_self_tests):
    fail_self_tests("Something that nobody has listed", lambda family, generic, xla: xla)
    estimator, x, y = convolutional()
    warning = fitted_with_one_warning(estimator, x, y)
    assert warning.startswith("XLA does not work on this GPU")
    assert estimator.kernels_ == "cudnn"


@only_tensorflow
def test_deterministic_operations_do_without_xla(fail_self_tests, monkeypatch):
    from tensorflow.python.framework import config

    fail_self_tests("GPU MaxPool gradient ops", lambda family, generic, xla: xla)
    monkeypatch.setattr(config, "is_op_determinism_enabled", lambda: True)
    estimator, x, y = convolutional()
    with warnings.catch_warnings(action="error", category=ak.FallbackWarning):
        assert estimator.fit(x, y, **QUICK).kernels_ == "cudnn"


@pytest.mark.slow
def test_a_broken_rnn_leaves_convolutions_on_cudnn(fail_self_tests):
    message = "Fail to find the dnn implementation."
    fail_self_tests(message, lambda family, generic, xla: family == "recurrent" and not generic)
    estimator, x, y = convolutional()
    recurrent = small(ak.RNNBlock(bidirectional=True, layer_type="lstm"))
    assert "for recurrent layers" in fitted_with_one_warning(recurrent, x, y)
    assert recurrent.kernels_ == "generic"
    assert estimator.fit(x, y, **QUICK).kernels_ == "cudnn"
    assert framework.cudnn_operations(estimator.export_model(), x.astype("float32"))


def test_a_self_test_that_lacks_memory_once_costs_nothing(fail_self_tests):
    failures = []
    fail_self_tests("failed to allocate memory", lambda *probe: failures and failures.pop())
    estimator = small().fit(*clusters(), **QUICK)
    failures.append(True)
    with warnings.catch_warnings(action="error", category=ak.FallbackWarning):
        estimator.export_model()
    assert (estimator.kernels_, failures) == ("cudnn", [])


def test_a_full_gpu_is_blamed_on_memory_and_tried_again_by_the_next_fit(fail_self_tests):
    fail_self_tests("failed to allocate memory", lambda *probe: True)
    estimator = small()
    warning = fitted_with_one_warning(estimator, *clusters())
    assert warning.startswith("The GPU has no memory free")
    assert estimator.kernels_ == "cpu"
    fail_self_tests("", lambda *probe: False)
    assert small().fit(*clusters(), **QUICK).kernels_ == "cudnn"


def test_a_cudnn_call_that_lacks_workspace_halves_the_batch(fail_on_the_gpu):
    fail_on_the_gpu("Failed to call DoRnnForward", spared=lambda compiled: compiled.batch_size <= 8)
    estimator = small()
    warning = fitted_with_one_warning(estimator, *clusters(), batch_size=32)
    assert "out of memory at batch_size=32" in warning
    assert (estimator.kernels_, device_status.fallbacks.generic) == ("cudnn", frozenset())


@only_tensorflow
def test_tensorflow_says_by_the_class_alone_that_memory_ran_out():
    import tensorflow as tf

    assert classify(tf.errors.ResourceExhaustedError(None, None, "Graph error")) is Fault.MEMORY


@pytest.mark.parametrize("message", MEMORY)
def test_running_out_of_memory_halves_the_batch(message, fail_in_training):
    steps = fail_in_training(fault(message))
    estimator = small()
    warning = fitted_with_one_warning(estimator, *clusters(), batch_size=30)
    assert "out of memory at batch_size=30" in warning
    assert sum(steps) == 2 * 3 + 6 * 6
    assert estimator.kernels_ == "cpu"
    assert estimator.score(*clusters()) > 0.95


def test_a_model_that_ran_out_of_memory_is_gone_before_the_next_is_made(
    fail_on_the_gpu, monkeypatch
):
    fail_on_the_gpu("OOM when allocating", spared=lambda compiled: compiled.batch_size <= 8)
    made, alive, start = [], [], CompiledModel.__init__

    def watched(compiled, *arguments):
        start(compiled, *arguments)
        alive.append(sum(variable() is not None for variable in made))
        made.extend(map(weakref.ref, [*compiled.model.variables, *compiled.step.variables]))

    monkeypatch.setattr(CompiledModel, "__init__", watched)
    monkeypatch.setattr("fastak.backend._memory._MAX_UNCOLLECTED_BYTES", 0)
    gc.disable()  # as good as off in a real search, where few objects hold much memory
    try:
        with pytest.warns(ak.FallbackWarning, match="out of memory"):
            small().fit(*clusters(), batch_size=32, **QUICK)
        alive.append(sum(variable() is not None for variable in made))
    finally:
        gc.enable()
    assert alive == [0, 0, 0, 0]


@pytest.mark.slow
def test_a_candidate_that_never_fits_fails_alone(monkeypatch):
    train = CompiledModel.run

    def failing(compiled, *arguments):
        if compiled.model.count_params() < 100:
            raise fault("failed to allocate memory")
        return train(compiled, *arguments)

    monkeypatch.setattr(CompiledModel, "run", failing)
    with pytest.warns(ak.FallbackWarning), pytest.warns(UserWarning, match="1 of 2 trials failed"):
        estimator = small(max_trials=2).fit(
            *clusters(), batch_size=4, epochs=1, validation_split=0.25
        )
    assert list(trials_of(estimator)["status"]) == ["failed", "completed"]


def test_other_errors_are_not_retried(fail_in_training):
    error = ValueError("cuDNN needs right-padded sequences")
    assert classify(error) is None
    assert classify(MemoryError()) is Fault.MEMORY
    steps = fail_in_training(error)
    with pytest.raises(RuntimeError, match="right-padded") as raised:
        small().fit(*clusters(), **QUICK)
    assert raised.value.__cause__ is error
    assert sum(steps) == 6


@pytest.mark.slow
def test_kernels_cudnn_raises_rather_than_falls_back(monkeypatch, fail_in_training, request):
    with pytest.raises(RuntimeError, match="sees no GPU"):
        small(kernels="cudnn").fit(*clusters())
    request.getfixturevalue("pretend_gpu")
    error = fault("Fail to find the dnn implementation.")
    fail_in_training(*[error] * 2)
    with pytest.raises(type(error)):
        small(kernels="cudnn", max_trials=3).fit(*clusters(), **QUICK)


def test_nothing_is_self_tested_while_all_goes_well(pretend_gpu, monkeypatch):
    monkeypatch.setattr(_self_test, "self_test", lambda *a, **k: pytest.fail("probed"))
    estimator, x, y = convolutional()
    assert estimator.fit(x, y, **QUICK).score(x, y) > 0.9
    assert estimator.kernels_ == "cudnn"


@pytest.mark.slow
def test_a_conv1d_model_survives_and_the_self_test_holds_for_the_process(
    pretend_gpu, break_convolutions, monkeypatch
):
    break_convolutions()
    x, y = stripes()
    with pytest.warns(ak.FallbackWarning) as record:
        estimator = small(ak.ConvBlock(filters=4), learning_rate=0.01).fit(x / 255, y, **QUICK)
    (warning,) = fallbacks(record)
    assert all(part in warning for part in (NO_ALGORITHM, "pip install", "generic kernels"))
    assert "\x1b" not in warning
    assert estimator.score(x / 255, y) > 0.9
    monkeypatch.setattr(_self_test, "self_test", lambda *a, **k: pytest.fail("probed again"))
    assert small().fit(*clusters(), **QUICK).kernels_ == "generic"


@only_tensorflow
@pytest.mark.slow
def test_a_bidirectional_lstm_survives_the_real_cudnn_operation(pretend_gpu, monkeypatch, tmp_path):
    import tensorflow as tf

    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    x, y = stripes()
    x = x / np.float32(255)
    lstm = keras.layers.Bidirectional(keras.layers.LSTM(4))
    stock = keras.Sequential([keras.Input((8, 8)), lstm, keras.layers.Dense(1)])
    stock.compile("adam", "mse")
    with pytest.raises(tf.errors.InvalidArgumentError, match="CudnnRNNV3"):
        stock.fit(x, y, verbose=0)

    with pytest.warns(ak.FallbackWarning, match="CudnnRNNV3") as record:
        estimator = small(ak.RNNBlock(bidirectional=True, layer_type="lstm")).fit(x, y, **QUICK)
    assert len(fallbacks(record)) == 1
    assert estimator.score(x, y) > 0.9
    expected = estimator.predict_proba(x)
    np.testing.assert_allclose(estimator.export_model().predict(x, verbose=0), expected, atol=1e-5)
    estimator.save(tmp_path / "model")
    np.testing.assert_allclose(ak.load(tmp_path / "model").predict_proba(x), expected, atol=1e-5)


@pytest.mark.parametrize("use", ["predict", "evaluate", "export_model"])
@pytest.mark.slow
def test_a_loaded_model_is_protected(use, classifier, tmp_path, break_convolutions, request):
    x, y = stripes()
    calls = {
        "predict": lambda model: model.predict_proba(x),
        "evaluate": lambda model: model.evaluate(x, y),
        "export_model": lambda model: model.export_model().predict(x, verbose=0),
    }
    expected = calls[use](classifier)
    classifier.save(tmp_path / "model")
    loaded = ak.load(tmp_path / "model")
    if use == "export_model":  # the user runs that one, so it is the probe that has to notice
        request.getfixturevalue("pretend_gpu")
    break_convolutions()
    with pytest.warns(ak.FallbackWarning, match=NO_ALGORITHM):
        np.testing.assert_allclose(calls[use](loaded), expected, atol=1e-5)
    assert loaded.kernels_ == "generic"


@pytest.mark.slow
def test_a_model_trained_on_generic_kernels_predicts_the_same_on_stock_ones(tmp_path):
    x, y = stripes()
    estimator = ak.ImageClassifier(max_trials=1, seed=0, kernels="generic", verbose=0).fit(
        x, y, **QUICK
    )
    assert not framework.cudnn_operations(estimator.export_model(), x.astype("float32"))
    estimator.save(tmp_path / "model")
    loaded = ak.load(tmp_path / "model")
    assert framework.cudnn_operations(loaded.export_model(), x.astype("float32"))
    np.testing.assert_allclose(loaded.predict_proba(x), estimator.predict_proba(x), atol=1e-5)


def test_what_has_no_generic_form_moves_to_the_cpu(pretend_gpu):
    class Transposed(Small):
        def build(self, hp, inputs):
            return keras.layers.Conv1DTranspose(2, 2)(inputs[0])

    x, y = stripes()
    with pytest.warns(
        ak.FallbackWarning, match=f"no generic form, so it runs on {framework.OFFLOADS_TO}"
    ):
        estimator = small(Transposed(), kernels="generic").fit(x / 255, y, **QUICK)
    with warnings.catch_warnings(action="error", category=ak.FallbackWarning):
        exported = numpy(estimator.export_model()(x / 255))
    np.testing.assert_allclose(exported, estimator.predict_proba(x / 255), atol=1e-5)


def test_predict_goes_on_with_fewer_rows_when_memory_runs_out(undisturbed, monkeypatch):
    x, fetch = clusters(512)[0], framework.to_host
    expected = undisturbed.predict_proba(x)
    estimator = small().fit(*clusters(), **QUICK)

    def limited(tensors, **how):
        if tensors[0].shape[0] > 64:
            raise fault("failed to allocate memory")
        return fetch(tensors, **how)

    monkeypatch.setattr(framework, "to_host", limited)
    with pytest.warns(ak.FallbackWarning, match="out of memory at batch_size=512"):
        np.testing.assert_allclose(estimator.predict_proba(x), expected, atol=1e-5)


@pytest.mark.parametrize("message", CUDNN)
def test_each_message_is_known_as_cudnns(message):
    assert classify(fault(message)) in (Fault.CUDNN, Fault.CUDNN_LAUNCH)
