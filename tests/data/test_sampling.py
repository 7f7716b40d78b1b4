"""What a time limit or the memory has no room for is sampled, or refused before it is held."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.data import Splitting, StringColumn, _sampling, read
from fastak.data.tables import read_table

RNG = np.random.default_rng(0)


def dataset(x, y, node=ak.StructuredDataInput, **given):
    return read(x, y, [node()], [ak.ClassificationHead()], splitting=Splitting(), seed=0, **given)


@pytest.fixture
def slow_reading(monkeypatch):
    monkeypatch.setattr(_sampling, "_NUMBER", 1e-3)


def test_a_sample_has_every_class_and_keeps_its_rows_together(slow_reading):
    x = pd.DataFrame({"a": np.arange(5000) * 0.5})
    y = np.where(np.arange(5000) % 2000 == 1999, 2, RNG.integers(0, 2, 5000))
    with pytest.warns(UserWarning, match="room to read .* of the 5,000 rows"):
        found = dataset(x, y, time_limit=4, sample_weight=np.arange(5000) + 1)
    columns, rows = found.source.columns, found.positions
    assert 900 < len(rows) < 1100
    assert {1999, 3999} <= set(rows)
    np.testing.assert_array_equal(columns["x0numbers"][:, 0], rows * 0.5)
    np.testing.assert_array_equal(columns["y0"], y[rows])
    np.testing.assert_allclose(columns["weight"], (rows + 1) / (rows + 1).mean(), 1e-6)
    assert len(dataset(x, y).source) == 5000


def test_of_too_many_columns_some_are_read(monkeypatch):
    monkeypatch.setattr(_sampling, "_NUMBER_COLUMN", 0.25)
    with pytest.warns(UserWarning, match="read 8 of the 20 columns"):
        (spec,) = dataset(x := RNG.random((50, 20)), np.arange(50) % 2, time_limit=4).specs.inputs
    np.testing.assert_allclose(spec.encode(x, "x")["numbers"][:, [0, -1]], x[:, [0, -1]], 1e-6)


def test_rows_in_windows_are_the_last_ones(slow_reading):
    with pytest.warns(UserWarning, match="room to read"):
        found = dataset(
            RNG.random((5000, 1)), np.arange(5000) % 2, ak.TimeseriesInput, time_limit=4
        )
    assert list(found.positions) == list(range(5000 - len(found.source), 5000))


def test_wide_rows_get_one_holdout_and_many_classes_a_small_one():
    x, y = RNG.random((600, 400)), np.arange(600) % 2
    assert [len(dataset(x, y, time_limit=seconds).folds) for seconds in (1, 10)] == [1, 5]
    (fold,) = dataset(RNG.random((16_000, 1)), np.arange(16_000) % 4000).folds
    assert len(fold.validation) == 2000


def peak_of(call, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_gzip_past_the_limit_is_not_held(tmp_path, monkeypatch):
    monkeypatch.setattr("fastak.data.tables._limits.MAX_FILE_BYTES", 2**24)
    monkeypatch.setattr("fastak.data.tables.files._read._MAX_UNCOUNTED_BYTES", 2**18)
    monkeypatch.setattr("fastak.data.tables.files._read._CHUNK", 2**18)
    path, block = tmp_path / "t.csv.gz", gzip.compress(b"1,2\n" * 2**16)
    path.write_bytes(gzip.compress(b"a,b\n") + block * 65)
    assert peak_of(lambda: read_table(path, "x"), "limit") < 2**21
    path.write_bytes(gzip.compress(b"a,b\n") + block * 2)
    assert len(read_table(path, "x")) == 2**17


def test_strings_past_the_limit_are_not_copied():
    strings = [(np.arange(40_000), ["a" * 60_000] * 40_000)]
    assert peak_of(lambda: StringColumn.pack(strings, [60_000], 60_000), "2.40 GB") < 2**21
