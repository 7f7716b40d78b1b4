import keras
import numpy as np
import pytest

import fastak as ak
from fastak.layers import Constant, WeightedMean
from fastak.serving import embedder
from tests.helpers import clusters, numpy, small

X, Y = clusters()


def test_the_head_gives_the_prediction_from_the_vectors(tmp_path):
    model = small().fit(X, X[:, :1] > 1, epochs=8, validation_split=0.25)
    vectors = model.embed(X)
    assert (vectors.dtype, vectors.shape) == ("float32", (len(X), 8))
    *_, last, probabilities = model.export_model().layers
    expected = model.predict_proba(X)
    np.testing.assert_allclose(numpy(probabilities(last(vectors))), expected, atol=1e-5)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(ak.load(tmp_path / "model").embed(X[:3]), vectors[:3], atol=1e-6)


def test_of_a_blend_the_best_member_that_is_a_network_is_taken():
    raw, idle = keras.Input((4,)), keras.Input((1,))
    hidden = [keras.layers.Dense(width)(raw) for width in (3, 4, 5, 6)]  # two members of two folds
    answers = [*(keras.layers.Dense(1)(x) for x in hidden), *(Constant(1)([idle]) for _ in "ab")]
    model = keras.Model([raw, idle], WeightedMean([1 / 6] * 6)(answers))
    assert embedder(model, [2, 1, 0]).outputs[0].shape == (None, 5)
    assert embedder(model, [0, 1, 2]).outputs[0].shape == (None, 3)


@pytest.mark.parametrize("family", ["trees", "linear"])
def test_a_model_without_a_network_says_so(family):
    model = ak.StructuredDataClassifier(models=[family], max_trials=1, verbose=0)
    with pytest.raises(ValueError, match="embed needs a network"):
        model.fit(X, Y, validation_split=0.25).embed(X)
