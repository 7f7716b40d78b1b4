"""Training and predicting through device faults."""

import warnings

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import Fault, _probe, classify, framework
from fastak.training._learner import Learner
from tests.helpers import (
    BACKEND,
    QUICK,
    Small,
    clusters,
    numpy,
    only_tensorflow,
    small,
    stripes,
    trials_of,
)

# Each message, with the class that TensorFlow raises it in. JAX has one class for all.
CUDNN = {
    "FAILED_PRECONDITION: DNN library initialization failed.": "FailedPreconditionError",
    "No DNN in stream executor.": "UnimplementedError",
    "No DNN support for stream": "InternalError",
    "Dnn is not supported": "InvalidArgumentError",
    "DNN library is not found.": "UnimplementedError",
    "Fail to find the dnn implementation.": "UnknownError",
    "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR": "InternalError",
    "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.": "InternalError",
    "Failed to get convolution algorithm.": "UnknownError",
    "No algorithm worked!": "NotFoundError",
    "INTERNAL: All algorithms tried for (f32[1]) custom-call failed.": "InternalError",
    "Autotuning failed for HLO: %cudnn-conv": "InternalError",
    "UNKNOWN: Failed to determine best cudnn convolution algorithm": "UnknownError",
    "Failed to call DoRnnForward with model config": "InternalError",
    "Failed to call DoRnnBackward with model config": "InternalError",
    "No OpKernel was registered to support Op 'CudnnRNNV3'": "InvalidArgumentError",
    "cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0)": "UnknownError",
    "Unable to find a valid cuDNN algorithm to run convolution": "UnknownError",
    "GET was unable to find an engine to execute this computation": "UnknownError",
}
MEMORY = {
    "OOM when allocating tensor with shape[64,512]": "ResourceExhaustedError",
    "failed to allocate memory": "ResourceExhaustedError",
    "Dst tensor is not initialized.": "InternalError",
    "RESOURCE_EXHAUSTED: Out of memory in cudnn": "ResourceExhaustedError",
}
XLA = {"Detected unsupported operations when trying to compile graph": "InvalidArgumentError"}
NO_ALGORITHM = "Failed to get convolution algorithm."


def fault(message):
    if BACKEND == "torch":
        return RuntimeError(message)
    if BACKEND == "jax":
        import jax

        return jax.errors.JaxRuntimeError(message)
    import tensorflow as tf

    return getattr(tf.errors, (CUDNN | MEMORY | XLA)[message])(None, None, message)


@pytest.fixture
def fail_in_training(monkeypatch):
    """Raise each error once, from the third epoch on, leaving garbage in the model's weights."""

    def arrange(*errors):
        waiting, steps, train = list(errors), [], Learner.train

        def failing(learner, batches, step, ticks):
            if waiting and sum(steps) >= 6:
                learner.model.set_weights([w * np.nan for w in learner.model.get_weights()])
                raise waiting.pop(0)
            steps.append(len(ticks))
            return train(learner, batches, step, ticks)

        monkeypatch.setattr(Learner, "train", failing)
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


def fallbacks(record):
    return [str(w.message) for w in record if w.category is ak.FallbackWarning]


@pytest.mark.slow
@pytest.mark.parametrize("message", [*CUDNN, *XLA])
def test_a_fault_in_mid_training_loses_nothing(message, fail_in_training, undisturbed):
    steps = fail_in_training(fault(message))
    with pytest.warns(ak.FallbackWarning) as record:
        estimator = small().fit(*clusters(), **QUICK)
    (warning,) = fallbacks(record)
    assert message in warning
    assert estimator.kernels_ == ("generic" if message in CUDNN else "cpu")
    assert sum(steps) == 8 * 3  # it went on from its snapshot
    assert estimator.history["val_loss"] == pytest.approx(undisturbed.history["val_loss"], rel=1e-3)


def test_a_second_fault_leads_to_the_cpu_and_a_third_is_an_error(pretend_gpu, fail_in_training):
    fail_in_training(*[fault(NO_ALGORITHM)] * 2)
    with pytest.warns(ak.FallbackWarning) as record:
        estimator = small().fit(*clusters(), **QUICK)
    assert ["generic kernels" in w for w in fallbacks(record)] == [True, False]
    assert estimator.kernels_ == "cpu"
    assert estimator.export_model().predict(clusters()[0], verbose=0).shape == (120, 3)
    fail_in_training(fault(NO_ALGORITHM))
    with pytest.raises(RuntimeError, match=NO_ALGORITHM):
        small().fit(*clusters(), **QUICK)


@pytest.mark.parametrize("message", MEMORY)
def test_running_out_of_memory_halves_the_batch(message, fail_in_training):
    steps = fail_in_training(fault(message))
    with pytest.warns(ak.FallbackWarning, match="out of memory at batch_size=30"):
        estimator = small().fit(*clusters(), batch_size=30, **QUICK)
    assert sum(steps) == 2 * 3 + 6 * 6
    assert estimator.kernels_ == "cpu"
    assert estimator.score(*clusters()) > 0.95


def test_a_candidate_that_never_fits_fails_alone(monkeypatch):
    train = Learner.train

    def failing(learner, *arguments):
        if learner.model.count_params() < 100:
            raise fault("failed to allocate memory")
        return train(learner, *arguments)

    monkeypatch.setattr(Learner, "train", failing)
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


def test_kernels_cudnn_raises_rather_than_falls_back(monkeypatch, fail_in_training, request):
    with pytest.raises(RuntimeError, match="sees no GPU"):
        small(kernels="cudnn").fit(*clusters())
    request.getfixturevalue("pretend_gpu")
    error = fault(NO_ALGORITHM)
    fail_in_training(error)
    with pytest.raises(type(error)):
        small(kernels="cudnn", max_trials=3).fit(*clusters(), **QUICK)


def test_nothing_is_probed_without_a_gpu(monkeypatch):
    monkeypatch.setattr(_probe, "probe", lambda *a, **k: pytest.fail("probed"))
    assert small().fit(*clusters(), **QUICK).kernels_ == "cpu"


def test_a_conv1d_model_survives_and_the_probe_holds_for_the_process(
    pretend_gpu, break_convolutions, monkeypatch
):
    break_convolutions()
    x, y = stripes()
    with pytest.warns(ak.FallbackWarning) as record:
        estimator = small(ak.ConvBlock(filters=4), learning_rate=0.01).fit(x / 255, y, **QUICK)
    (warning,) = fallbacks(record)
    assert all(part in warning for part in (NO_ALGORITHM, "pip install", "generic kernels"))
    assert estimator.score(x / 255, y) > 0.9
    monkeypatch.setattr(_probe, "probe", lambda *a, **k: pytest.fail("probed again"))
    assert small().fit(*clusters(), **QUICK).kernels_ == "generic"


@only_tensorflow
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
        ak.FallbackWarning, match=f"no generic form, so it runs on {framework.SPILLS_TO}"
    ):
        estimator = small(Transposed(), kernels="generic").fit(x / 255, y, **QUICK)
    with warnings.catch_warnings(action="error", category=ak.FallbackWarning):
        exported = numpy(estimator.export_model()(x / 255))
    np.testing.assert_allclose(exported, estimator.predict_proba(x / 255), atol=1e-5)


def test_predict_goes_on_with_fewer_rows_when_memory_runs_out(undisturbed, monkeypatch):
    x, fetch = clusters()[0], framework.fetch
    expected = undisturbed.predict_proba(x)
    estimator = small().fit(*clusters(), **QUICK)

    def limited(tensors):
        if tensors[0].shape[0] > 64:
            raise fault("failed to allocate memory")
        return fetch(tensors)

    monkeypatch.setattr(framework, "fetch", limited)
    with pytest.warns(ak.FallbackWarning, match="out of memory on 512 rows"):
        np.testing.assert_allclose(estimator.predict_proba(x), expected, atol=1e-5)
