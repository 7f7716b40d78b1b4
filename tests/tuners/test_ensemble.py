import numpy as np
import pytest

import fastak as ak
from fastak._records import Trial
from fastak.tuners._budget import Budget
from fastak.tuners._ensemble import blend
from fastak.tuners._history import TrialArtifacts, TrialHistory
from fastak.tuners._state import SearchState
from tests.helpers import serial, small, trainer_for

ROWS = 100
# The rows that choose a blend under seed 0; the others check it.
CHOOSING = np.isin(np.arange(ROWS), np.random.default_rng(0).permutation(ROWS)[: ROWS // 2])


def blend_of(*errors, max_model_size=None):
    trainer = trainer_for(small(head=ak.RegressionHead()), np.zeros(4 * ROWS), np.zeros(4 * ROWS))
    history, zeros = TrialHistory(trainer.problem.scorer.rank), np.zeros((ROWS, 1))
    for number, error in enumerate(errors, 1):
        predictions = [zeros + np.reshape(error, (-1, 1))]
        scores = trainer.problem.scorer([zeros], predictions)
        history.add(
            Trial(str(number), "completed", True, scores=scores, parameters=10),
            TrialArtifacts([], predictions),
        )
    state = SearchState(serial(trainer), history, Budget(None, 1), max_model_size=max_model_size)
    return blend(state, history.ranked())


def test_it_finds_the_shares_whose_errors_cancel():
    row, shares = blend_of(1.0, -3.0, 9.0)
    assert shares == {"1": 0.75, "2": 0.25}
    assert (row.loss, row.parameters) == (pytest.approx(0), 20)


def test_a_gain_only_on_the_rows_that_chose_it_is_no_gain():
    assert blend_of(1.0, np.where(CHOOSING, -1.1, 1.05)) is None


def test_a_blend_that_trails_on_the_other_rows_only_by_chance_is_kept():
    second = np.full(ROWS, -1.1)
    second[~CHOOSING] = np.resize([2.6, -1.0, 1.0, 1.0], ROWS // 2)
    assert np.mean(np.square((1 + second[~CHOOSING]) / 2)) > 1
    assert set(blend_of(1.0, second)[1]) == {"1", "2"}


def test_it_keeps_to_max_model_size():
    assert blend_of(1.0, -3.0, max_model_size=19) is None
