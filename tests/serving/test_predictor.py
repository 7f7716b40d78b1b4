import numpy as np

from fastak.backend import KernelManager
from fastak.serving import Predictor
from tests.helpers import stripes


def test_any_number_of_rows_gets_the_same_answers_from_four_compilations(classifier):
    traced, original = [], classifier._state.predictor

    def factory():
        model = original.factory()
        call = model.call
        model.call = lambda x, **kwargs: traced.append(x.shape[0]) or call(x, **kwargs)
        return model

    predictor = Predictor(original.specs, factory, KernelManager())
    x = stripes(1100)[0]
    expected = classifier.predict_proba(x, batch_size=1)
    for rows in (*range(1, 12), 63, 64, 65, 511, 513, 1100):
        np.testing.assert_allclose(predictor.outputs([x[:rows]])[0], expected[:rows], atol=1e-5)
    assert traced == [1, 8, 64, 512]
