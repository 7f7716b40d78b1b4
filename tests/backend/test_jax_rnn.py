"""Masked sequences on JAX's cuDNN kernel, with a loop in its place."""

import itertools

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import framework
from fastak.backend.fallback import _self_test
from tests.helpers import QUICK, numpy, only_jax, reviews

pytestmark = only_jax


@pytest.fixture
def cudnn_calls(monkeypatch, pretend_gpu):
    """JAX's reference for its cuDNN LSTM takes the same packed weights, and stands in for it."""
    from jax.experimental import rnn

    def lstm(x, h_0, c_0, weights, seq_lengths, **sizes):
        calls.append(x.shape)
        layout = [
            sizes[key] for key in ("input_size", "hidden_size", "num_layers", "bidirectional")
        ]
        return rnn.lstm_ref(
            x, h_0, c_0, *rnn.unpack_lstm_weights(weights, *layout), seq_lengths, **sizes
        )

    calls = []
    monkeypatch.setattr(rnn, "lstm", lstm)
    monkeypatch.setattr("keras.src.backend.jax.rnn._is_gpu_available", lambda: True)
    monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: None)
    return calls


@pytest.mark.filterwarnings("ignore:.*does not support masking")  # Keras says so of its own RNNs
@pytest.mark.parametrize(
    ("kind", "direction", "sequences"),
    list(itertools.product(["LSTM", "GRU"], ["forwards", "backwards", "both"], [False, True])),
)
def test_a_masked_layer_answers_as_keras_loop_does(kind, direction, sequences, cudnn_calls):
    layer = getattr(keras.layers, kind)(
        3, return_sequences=sequences, go_backwards=direction == "backwards"
    )
    layer = keras.layers.Bidirectional(layer) if direction == "both" else layer
    model = keras.Sequential(
        [keras.Input((5,), dtype="int32"), keras.layers.Embedding(9, 4, mask_zero=True), layer]
    )
    words = np.array([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0], [0, 0, 8, 1, 2], [3, 0, 4, 0, 5], [0] * 5])
    expected = numpy(model(words))
    assert not cudnn_calls
    framework.tune_for_gpu(model)
    np.testing.assert_allclose(numpy(model(words)), expected, atol=1e-6)
    assert len(cudnn_calls) == (kind == "LSTM") * (1 + (direction == "both"))


@pytest.mark.parametrize(("kind", "kernels"), [("lstm", "cudnn"), ("gru", "generic")])
def test_kernels_tells_what_a_text_model_ran_on(kind, kernels, cudnn_calls):
    text = ak.TextInput()
    words = ak.Embedding()(ak.TextToIntSequence()(text))
    output = ak.ClassificationHead()(ak.RNNBlock(layer_type=kind, num_layers=1)(words))
    model = ak.AutoModel(text, output, max_trials=1, seed=0, verbose=0, learning_rate=0.02)
    assert model.fit(*reviews(), **QUICK).kernels_ == kernels
    assert bool(cudnn_calls) == (kind == "lstm")
    assert model.score(*reviews()) > 0.9
