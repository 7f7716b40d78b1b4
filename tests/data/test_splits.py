import numpy as np
import pytest

import fastak as ak
from fastak.data import Splitting, read
from fastak.data._samplers import shuffled_batches


def folds_of(labels, seed=0, **arguments):
    return Splitting(**arguments).folds(np.ones(len(labels), bool), np.asarray(labels), seed)


@pytest.mark.parametrize("seed", range(40))
def test_any_split_partitions_the_rows_and_keeps_groups_and_classes(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 3000))
    labels = np.sort(rng.geometric(0.4, rows))
    groups = rng.integers(0, rows // 3, rows) if seed % 2 else None
    fraction = [None, 0.1, 0.5][seed % 3]
    folds = folds_of(labels, seed, fraction=fraction, groups=groups)
    scored = np.concatenate([fold.validation for fold in folds])
    assert len(set(scored)) == len(scored) > 0
    for fold in folds:
        assert sorted([*fold.train, *fold.validation]) == list(range(rows))
        if groups is None:
            assert set(labels[fold.train]) == set(labels)
        else:
            assert not set(groups[fold.train]) & set(groups[fold.validation])


def test_rows_sorted_by_class_are_shuffled_and_stratified():
    labels = np.repeat([0, 1, 2], [500, 300, 200])
    (fold,) = folds_of(labels, fraction=0.1)
    assert np.bincount(labels[fold.validation]).tolist() == [50, 30, 20]
    assert np.diff(fold.validation[:50]).max() > 1
    assert not np.array_equal(fold.validation, folds_of(labels, 1, fraction=0.1)[0].validation)


@pytest.mark.parametrize(("rows", "sizes"), [(100, [20] * 5), (3000, [600]), (60_000, [5000])])
def test_small_data_is_cross_validated_and_large_data_is_not(rows, sizes):
    assert [len(fold.validation) for fold in folds_of(np.arange(rows) % 2)] == sizes


@pytest.mark.parametrize(
    ("rows", "time_limit", "folds"),
    [(19_000, 1, 5), (25_000, np.inf, 1), (25_000, 20, 1), (25_000, 30, 5), (100_000, 3600, 1)],
)
def test_more_time_cross_validates_a_larger_table(rows, time_limit, folds):
    graph, rng = ak.StructuredDataRegressor()._graph(), np.random.default_rng(0)
    data = rng.normal(size=(rows, 2)), rng.normal(size=rows), graph.topology.inputs, graph.heads
    assert len(read(*data, splitting=Splitting(), seed=0, time_limit=time_limit).folds) == folds


def test_the_tail_is_the_last_rows():
    (fold,) = folds_of(np.arange(10) % 2, method="tail", fraction=0.3)
    assert fold.validation.tolist() == [7, 8, 9]


def test_when_nothing_can_be_held_out_it_says_so():
    with pytest.warns(UserWarning, match="scores are on the training rows"):
        folds_of([0, 1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fraction": 1}, "validation_split must be between 0 and 1"),
        ({"method": "tale"}, "Did you mean 'tail'"),
        ({"groups": [1, 2]}, "each of the 4 rows"),
        ({"groups": [1, 1, 1, 1]}, "only one group"),
        ({"groups": ["a", "b", None, "a"]}, "row 2"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        folds_of([0, 1, 0, 1], **arguments)


@pytest.mark.parametrize(("rows", "batch"), [(10, 4), (8, 4), (3, 3), (5, 4)])
def test_an_epoch_has_each_row_once_and_marks_its_padding(rows, batch):
    batches = shuffled_batches(np.arange(rows) + 10, batch, np.random.default_rng(0))
    assert batches.shape == (-(-rows // batch), batch)
    assert sorted(batches[batches >= 0]) == list(range(10, 10 + rows))
    assert set(~batches[batches < 0]) <= set(batches[batches >= 0])
