import keras
import keras_tuner
import numpy as np
import pytest

import fastak as ak
from fastak.layers._masking import Pack
from tests.helpers import numpy

STEPS = np.random.default_rng(0).uniform(1, 2, (3, 2)).astype("float32")
# Padding at the end, at the start, in between, and throughout.
PRESENT = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [1, 0, 1, 0, 1], [0, 0, 0, 0, 0]], bool)
PADDED = np.zeros((4, 5, 2), "float32")
PADDED[PRESENT] = np.tile(STEPS, (3, 1))


def masked_model(*blocks):
    x = raw = keras.Input((None, 2))
    x = keras.layers.Masking()(x)
    for block in blocks:
        x = block.build(keras_tuner.HyperParameters(), [x])
    return keras.Model(raw, x)


@pytest.mark.parametrize("layer_type", ["lstm", "gru"])
@pytest.mark.parametrize("reduction", [None, "global_avg", "global_max"])
def test_padding_changes_nothing_wherever_it_is(layer_type, reduction, tmp_path):
    rnn = ak.RNNBlock(bool(reduction), bidirectional=True, num_layers=2, layer_type=layer_type)
    model = masked_model(rnn, *[ak.TemporalReduction(reduction)] * bool(reduction))
    model.save(tmp_path / "model.keras")
    found = numpy(keras.saving.load_model(tmp_path / "model.keras")(PADDED))
    np.testing.assert_allclose(found[:3], np.repeat(numpy(model(STEPS[None])), 3, 0), atol=1e-5)
    assert np.isfinite(found[3]).all()


def test_the_mask_that_cudnn_gets_is_right_padded_and_never_empty():
    _, mask = Pack()(PADDED, PRESENT)
    np.testing.assert_array_equal(numpy(mask), [[1, 1, 1, 0, 0]] * 3 + [[1, 0, 0, 0, 0]])


def test_every_recurrent_layer_gets_that_mask():
    model = masked_model(ak.RNNBlock(num_layers=3, bidirectional=False))
    recurrent = [layer for layer in model.layers if isinstance(layer, keras.layers.RNN)]
    masks = [layer._inbound_nodes[0].arguments.kwargs["mask"] for layer in recurrent]
    assert [type(mask._keras_history.operation) for mask in masks] == [Pack] * 3
