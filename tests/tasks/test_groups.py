"""Scores by group."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"size": rng.normal(size=200), "branch": np.resize([7, 3], 200)})
    rows["rent"] = rows["size"] + rng.normal(0, rows["branch"] / 10)
    model = ak.StructuredDataRegressor(models=["linear"], max_trials=1, seed=0, verbose=0)
    return model.fit(rows, "rent"), rows


def test_groups_may_be_a_feature_another_column_or_labels(fitted):
    model, rows = fitted
    errors = (rows["rent"] - model.predict(rows)[:, 0]).abs()
    rows = rows.assign(town=np.resize(["b", "a", None], 200))
    for by, labels in (
        ("branch", rows["branch"]),
        ("town", rows["town"]),
        (rows["branch"][::-1], rows["branch"]),
    ):
        found = model.evaluate(rows, "rent", by=by, metrics=["mae"])
        expected = errors.groupby(labels, dropna=False).agg(["size", "mean"])
        assert list(found.index.dropna()) == list(expected.index.dropna())
        np.testing.assert_allclose(found[["rows", "mae"]], expected, rtol=1e-4)


def test_groups_that_are_neither_are_refused(fitted):
    model, rows = fitted
    with pytest.raises(ValueError, match="no column 'brunch'"):
        model.evaluate(rows, "rent", by="brunch")
    with pytest.raises(ValueError, match="a label for each of 200 rows"):
        model.evaluate(rows, "rent", by=[1, 2])
