"""What a delivered model costs: its folds, and its members."""

import numpy as np
import pytest

import fastak as ak
from fastak.tuners import _ensemble

SEARCH = {"seed": 0, "verbose": 0}


def friedman(rows, seed=0):
    x = (rng := np.random.default_rng(seed)).random((rows, 6))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    return x, y + rng.normal(0, 2, rows)


def test_five_folds_become_one_model_where_there_are_rows_enough(monkeypatch):
    model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, **SEARCH)
    assert len(model.fit(*friedman(500))._fitted.members[0].fold_weights) == 5
    (member,) = model.fit(*friedman(5000))._fitted.members
    assert len(member.fold_weights) == 1
    assert model.leaderboard()["parameters"][0] == member.parameters
    merged = model.evaluate(*friedman(5000, 1))[0]
    monkeypatch.setattr("fastak.tuners._merging._MIN_ROWS", np.inf)
    assert merged < 1.02 * model.fit(*friedman(5000)).evaluate(*friedman(5000, 1))[0]


@pytest.mark.parametrize(("extra", "members"), [(0.0, 1), (4.0, 2)])
def test_a_costly_member_stays_only_if_it_gains_more_than_the_noise(extra, members, monkeypatch):
    """Trees add little to a linear model of a line, and much where some rows have a step."""
    x = (rng := np.random.default_rng(1)).normal(size=(900, 8))
    y = x.sum(axis=1) * 2 + (0.9 + extra) * (np.abs(x[:, 0]) > 1.2) + rng.normal(size=900)
    model = ak.StructuredDataRegressor(models=["linear", "trees"], max_trials=2, **SEARCH)
    monkeypatch.setattr(_ensemble, "_COSTLY", np.inf)
    assert len(model.fit(x, y, folds=3)._fitted.members) == 2
    monkeypatch.setattr(_ensemble, "_COSTLY", 1000)
    assert len(model.fit(x, y, folds=3)._fitted.members) == members
