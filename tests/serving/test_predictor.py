import numpy as np
import pytest

import fastak as ak
from fastak.backend import KernelManager
from fastak.serving import Predictor
from tests.helpers import only_tensorflow, stripes
from tests.serving.models import shop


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


@pytest.fixture(scope="module")
def trees():
    x, y = shop(400)
    model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, seed=0, verbose=0)
    return model.fit(x := x.drop(columns="review"), y, validation_split=0.25), x


def test_one_row_a_few_and_very_many_get_the_same_answers(trees):
    model, x = trees
    wanted = model.export_model().predict(model.model_inputs(x), verbose=0)
    for count in (1, 3, 400, 700, 100_001):
        rows = np.arange(count) % len(x)
        np.testing.assert_allclose(model.predict(x.iloc[rows]), wanted[rows], rtol=1e-5)


@only_tensorflow
@pytest.mark.filterwarnings("ignore:.*never saw")
def test_after_one_row_no_size_and_no_longer_category_needs_a_trace(trees, monkeypatch):
    model, x = trees
    model.predict(x[:1])
    monkeypatch.setattr("fastak.backend.tensorflow._programs._Compiled._trace", pytest.fail)
    for count in (1, 2, 9, 77, 400):
        assert len(model.predict(x[:count].assign(zip="long" * 20))) == count
