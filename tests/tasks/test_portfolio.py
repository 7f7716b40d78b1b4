"""The learned portfolio for tables, and the models that it brought."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import fastak as ak
from fastak.blocks.tabular._portfolio import entries
from fastak.layers import GroupMeans
from fastak.layers._estimators import _lightgbm
from fastak.training.device import _columns
from fastak.tuners import Proposal, Tuner
from fastak.tuners.strategies.greedy import _moves
from tests.helpers import numpy, trainer_for, trials_of
from tests.serving.rare_models import dense_towns, districts, grouped, paired

SETTINGS = {"seed": 0, "verbose": 0}
HOLDOUT = {"validation_split": 0.25}


def waves(rows, seed=0):
    """A smooth function of two columns among eight."""
    x = np.random.default_rng(seed).uniform(-2, 2, (rows, 8))
    return x, np.sin(x[:, 0] * x[:, 1]) + x[:, 0]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_every_entry_is_a_point_of_the_search_space(device):
    x, y = waves(40)
    table = pd.DataFrame(x).assign(side=np.where(x[:, 3] > 0, "l", "r"))
    problem = trainer_for(ak.StructuredDataRegressor(), table, y).problem
    assert len(entries()[device]) > 5
    for number, entry in enumerate(entries()[device], 1):
        found = problem.describe(problem.describe({}).presets[f"portfolio:{device}:{number}"])
        space = {hp.name.split("/")[-1]: hp for hp in found.hp.space if "head" not in hp.name}
        for name, value in (entry["values"] | entry["recipe"]).items():
            assert found.values[space[name].name] == value
            assert value in getattr(space[name], "values", (False, True))


def test_a_timed_search_follows_the_portfolio_after_a_sample_of_a_large_table(monkeypatch):
    monkeypatch.setattr(_moves, "POLICY", replace(_moves.POLICY, sample_rows=40))
    model = ak.StructuredDataRegressor(time_limit=1000, max_trials=4, **SETTINGS)
    trials = trials_of(model.fit(*waves(400), **HOLDOUT))
    families = ["trees", *(entry["family"] for entry in entries()["cpu"][:3])]
    assert list(trials["structured_data_block/block_type"]) == families
    assert trials["score"][0] > 1.3 * trials["score"][1]


def test_the_kernel_finds_the_columns_that_matter():
    errors = []
    for relevance in (0.0, 1.0):
        block, node = ak.StructuredDataBlock(block_type="kernel"), ak.StructuredDataInput()
        block.relevance = relevance
        model = ak.AutoModel(node, ak.RegressionHead()(block(node)), max_trials=1, **SETTINGS)
        errors.append(model.fit(*waves(500), **HOLDOUT).evaluate(*waves(500, 1))[0])
    assert errors[1] < 0.02 < errors[0] / 3


def test_the_kernel_classifies_with_gaps_and_categories():
    x, y = waves(600)
    table = pd.DataFrame(x[:, :3]).assign(side=np.where(x[:, 3] > 0, "l", "r"))
    table.iloc[::7, 2] = np.nan
    classes = np.where(x[:, 3] > 0, y > 0, 2)
    model = ak.StructuredDataClassifier(models=["kernel"], max_trials=1, **SETTINGS)
    assert model.fit(table[:400], classes[:400], **HOLDOUT).score(table[400:], classes[400:]) > 0.9


@pytest.mark.parametrize("family", ["trees", "linear", "kernel"])
def test_the_log_link_keeps_the_mean_of_skewed_targets(family, monkeypatch):
    def draw(seed):
        rng = np.random.default_rng(seed)
        rates = np.exp((x := rng.uniform(-1, 1, (1500, 3))) @ [1.5, 1, 1])
        return x, rng.poisson(rates), rates

    errors, (x, _, rates) = [], draw(1)
    for link in (False, True):
        for module in ("_block", "_linear"):
            monkeypatch.setattr(f"fastak.blocks.tabular.{module}.log_link", lambda hp, x=link: x)
        model = ak.StructuredDataRegressor(models=[family], max_trials=1, squeeze=True, **SETTINGS)
        found = model.fit(*draw(0)[:2], **HOLDOUT).predict(x)
        errors.append(np.abs(found / rates - 1).mean())
    assert errors[1] < errors[0]
    assert model.predict(draw(0)[0]).mean() == pytest.approx(draw(0)[1].mean(), rel=0.05)
    assert 0 < model.predict(x * 1e4).max() < 100


def test_a_candidate_that_is_far_behind_on_its_first_fold_skips_the_others():
    def statuses(x, y):
        model = ak.StructuredDataRegressor(time_limit=1000, max_trials=2, **SETTINGS)
        return list(trials_of(model.fit(x, y, folds=2))["status"])

    x, y = waves(600)
    assert statuses(x, y) == ["completed", "stopped"]
    assert statuses(x, x[:, 0] + x[:, 1]) == ["completed", "completed"]


def test_trees_with_pairs_learn_a_ratio():
    plain, with_pairs = (paired(pairs).evaluate(*dense_towns(300, 1))[0] for pairs in (False, True))
    assert with_pairs < plain / 2


def test_trees_with_group_means_learn_what_is_high_for_its_group():
    plain, with_means = (grouped(means).evaluate(*districts(900, 1))[0] for means in (False, True))
    assert with_means < plain / 2


def test_a_group_of_few_rows_leaves_no_trace_in_the_means():
    layer = GroupMeans([2], 1)
    rows = np.c_[[0, 2, 0, 2, 0, 2, 77, np.nan], [1, 1, 1, 1, 1, 1, 2, 2]].astype("float32")
    layer.build(rows.shape)
    layer.adapt(rows)
    standard = (rows[:, 0] - np.nanmean(rows[:, 0])) / np.nanstd(rows[:, 0])
    means = np.where(rows[:, 1] == 1, standard[:6].mean(), 0)
    np.testing.assert_allclose(numpy(layer(rows)), np.c_[means, standard - means], atol=1e-5)


def test_realmlp_tunes_its_frequency_in_one_program_and_delivers_what_it_scored():
    class Frequencies(Tuner):
        def ask(self, state):
            slow, fast = ({"structured_data_block/realmlp/frequency": f} for f in (0.02, 2.0))
            return Proposal(slow, 3, companions=[("frequency", fast)])

    x, check = np.random.default_rng(0).uniform(-1, 1, (2, 1500, 2))
    validation, settings = (check, np.sin(12 * check[:, 0])), {"ensemble": False, **SETTINGS}
    model = ak.StructuredDataRegressor(
        models=["realmlp"], tuner=Frequencies, max_trials=2, **settings
    )
    slow, fast = trials_of(model.fit(x, np.sin(12 * x[:, 0]), validation_data=validation))["score"]
    assert fast < slow / 5
    assert model.evaluate(*validation)[0] == pytest.approx(fast, rel=1e-3)


@pytest.mark.parametrize(("cells", "searches"), [(1, 1), (10**9, 5)])
def test_small_folds_share_the_search_for_the_number_of_trees(cells, searches, monkeypatch):
    monkeypatch.setattr(_lightgbm, "_CELLS_TO_TUNE_ONCE", cells)
    model = ak.StructuredDataRegressor(models=["trees"], max_trials=2, **SETTINGS)
    with mock.patch.object(_lightgbm, "_best_round", wraps=_lightgbm._best_round) as search:
        assert model.fit(*waves(200)).score(*waves(200, 1)) > 0.6
    assert search.call_count == 2 * searches


def test_folds_that_grow_each_find_their_own_number_of_trees(monkeypatch):
    monkeypatch.setattr(_lightgbm, "_CELLS_TO_TUNE_ONCE", 1)
    model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, **SETTINGS)
    with mock.patch.object(_lightgbm, "_best_round", wraps=_lightgbm._best_round) as search:
        model.fit(*waves(400), folds=TimeSeriesSplit(3))
    assert search.call_count == 3


def test_trees_score_large_data_without_a_copy_on_the_device(monkeypatch):
    def score_and_most_rows():
        model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, **SETTINGS)
        with mock.patch.object(_columns, "place", wraps=_columns.place) as place:
            score = trials_of(model.fit(*waves(2000), validation_split=0.05))["score"][0]
        return score, max(len(call.args[0]) for call in place.call_args_list)

    score, rows = score_and_most_rows()
    assert rows == 2000
    monkeypatch.setattr("fastak.training._program_cache.LARGE_DATA_BYTES", 0)
    monkeypatch.setattr("fastak.training.device._dataset._CHUNK_BYTES", 1)
    assert score_and_most_rows() == (score, 100)
