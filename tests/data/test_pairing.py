"""Rows pair by index or by position, in whichever container they come."""

import io
from collections import UserList, deque

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

import fastak as ak
from fastak.data import Splitting, encode_inputs, encode_rows, read

ROWS = 60
X = pd.DataFrame({"a": np.arange(ROWS) * 1.5, "b": np.random.default_rng(0).random(ROWS)})
X.index = np.arange(ROWS) + 100
Y = 2 * X["a"] + 7 * X["b"]
pytestmark = pytest.mark.filterwarnings("ignore:.*skipped as totals")


def dataset(x, y, node=ak.StructuredDataInput, head=ak.RegressionHead, groups=None, **given):
    splitting = Splitting(groups=groups)
    return read(x, y, [node()], [head()], splitting=splitting, seed=0, **given)


def is_paired(columns):
    (a, b), y = columns["x0numbers"][:].T, columns["y0"][:, 0]
    return np.allclose(2 * a + 7 * b, y)


def shuffled(data, seed=1):
    return data.sample(frac=1, random_state=seed)


def test_one_index_in_several_orders_is_aligned():
    groups, weights = X["a"] // 15, X["a"] + 1
    given = {"groups": shuffled(groups, 2), "sample_weight": shuffled(weights, 3)}
    found = dataset(shuffled(X), Y, **given)
    columns = found.source.columns
    a = columns["x0numbers"][:, 0]
    assert is_paired(columns)
    np.testing.assert_allclose(columns["weight"], (a + 1) / weights.mean(), 1e-6)
    assert not any({*a[fold.train] // 15} & {*a[fold.validation] // 15} for fold in found.folds)
    assert is_paired(dataset(X, Y, validation_data=(shuffled(X), Y)).source.columns)
    assert is_paired(dataset({"a": X["a"], "b": shuffled(X["b"])}, Y).source.columns)

    scored, _ = encode_rows(found.specs, X, shuffled(Y), sample_weight=shuffled(weights, 3))
    assert is_paired(scored)
    np.testing.assert_allclose(scored["weight"], weights / weights.mean(), 1e-6)


def test_the_inputs_of_a_graph_are_aligned():
    nodes = [ak.Input(), ak.Input()]
    found = read([X, shuffled(X)], Y, nodes, [ak.RegressionHead()], splitting=None, seed=0)
    np.testing.assert_array_equal(*encode_inputs(found.specs, [shuffled(X), X]))
    np.testing.assert_array_equal(found.source.columns["x0"], found.source.columns["x1"])


def test_unrelated_indexes_pair_by_position_and_repeats_are_refused():
    x = shuffled(X).reset_index(drop=True).sort_values("a")
    assert is_paired(dataset(x, Y).source.columns)
    assert is_paired(dataset(x, pl.Series(Y.to_numpy())).source.columns)
    twice = [data.set_axis(np.arange(ROWS) // 2) for data in (X, Y)]
    assert is_paired(dataset(*twice).source.columns)
    with pytest.raises(ValueError, match="x and y have the same index.*repeats"):
        dataset(shuffled(twice[0]), twice[1])


def test_a_total_is_left_out_of_every_argument():
    total = pd.concat([X.assign(y=Y).sum().to_frame().T, X.assign(y=Y)], ignore_index=True)
    for x, y in [(total, "y"), (total[["a", "b"]], total["y"]), (total[["a", "b"]], Y.to_numpy())]:
        found = dataset(x, y, sample_weight=np.arange(ROWS + 1))
        assert is_paired(found.source.columns)
        assert list(found.positions_of(np.arange(ROWS))) == list(range(1, ROWS + 1))
    assert len(encode_inputs(found.specs, total)[0]) == ROWS + 1


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("columns", [["a", "b"], ["a"]])
def test_an_empty_row_of_a_file_keeps_its_place(suffix, columns, tmp_path):
    new, path = X[columns][:6].copy(), tmp_path / f"new.{suffix}"
    new.iloc[[0, 3, 4]] = np.nan
    getattr(new, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    (found,) = encode_inputs(dataset(X[columns], Y).specs, path)
    np.testing.assert_allclose(found, new, 1e-6)


def test_a_subtotal_keeps_its_place_and_spacing_and_a_footer_have_none():
    specs = dataset(X, Y).specs
    for text, wanted in [
        ("a,b\n1,2\n\n3,4\n,\n,\n", [1, 3]),
        ("a,b\n1,2\na,b\n3,4\n", [1, np.nan, 3]),
        ("a,b\n1,2\n3,4\n5\n6,7\n", [1, 3, np.nan, 6]),
    ]:
        if "5" in text:
            node = ak.StructuredDataInput(read_options={"ragged": "skip"})
            specs = dataset(X, Y, node=lambda node=node: node).specs
        with pytest.warns() if np.isnan(wanted).any() else np.errstate():
            np.testing.assert_array_equal(encode_inputs(specs, io.StringIO(text))[0][:, 0], wanted)


def test_targets_may_count_a_files_empty_rows_or_not():
    text = X.reindex([*X.index[:9], -1, *X.index[9:]]).to_csv(index=False)
    for y in (Y.to_numpy(), np.insert(Y.to_numpy(), 9, 0)):
        assert is_paired(dataset(io.StringIO(text), y).source.columns)


class HubDataset:
    """Has only what a Hugging Face data set and a table have in common."""

    def __init__(self, frame):
        self.to_pandas = frame.copy


@pytest.mark.parametrize(
    "table",
    [
        pl.from_pandas,
        lambda x: pl.from_pandas(x).lazy(),
        lambda x: pa.Table.from_pandas(x, preserve_index=False),
        lambda x: pa.RecordBatch.from_pandas(x, preserve_index=False),
        HubDataset,
        lambda x: io.StringIO(x.to_csv(index=False)),
        lambda x: io.BytesIO(x.to_parquet(index=False)),
        lambda x: {name: pl.Series(x[name].to_numpy()) for name in x},
    ],
)
def test_any_table(table):
    assert is_paired(dataset(table(X.assign(y=Y)), "y").source.columns)
    texts = pd.DataFrame({"text": [f"word {n % 7}" for n in range(ROWS)], "y": Y.to_numpy()})
    if not isinstance(table(X), dict):
        found = dataset(table(texts), "y", ak.TextInput).source.columns["x0"]
        assert bytes(found[np.array([8])][0, :6]) == b"word 1"


@pytest.mark.parametrize(
    "column", [pl.Series, pa.array, lambda v: pa.chunked_array([v[:5], v[5:]]), deque, UserList]
)
def test_any_column(column):
    texts, tags = (
        [f"text {n}" for n in range(ROWS)],
        [["new", "sale"][: n % 3] for n in range(ROWS)],
    )
    weights, groups = column([1 + n % 2 for n in range(ROWS)]), column(texts[:30] * 2)
    head = lambda: ak.ClassificationHead(multi_label=True)  # noqa: E731
    found = dataset(column(texts), column(tags), ak.TextInput, head, groups, sample_weight=weights)
    assert found.specs.targets[0].names == ("new", "sale")
    assert found.source.columns["y0"][:3].tolist() == [[0, 0], [1, 0], [1, 1]]
    assert list(found.units[28:32]) == [28, 29, 0, 1]


def test_long_ids_keep_their_digits_beside_a_null(tmp_path):
    ids = [2**60 + n % 3 for n in range(ROWS)]
    specs = dataset({"shop": ids}, Y).specs
    parquet.write_table(table := pa.table({"shop": [None, *ids[1:]]}), tmp_path / "t.parquet")
    for x in (tmp_path / "t.parquet", table, pl.from_arrow(table)):
        found = encode_inputs(specs, x)[0][np.arange(3)][:, 0]
        assert [bytes(row).strip(b"\0").decode() for row in found] == ["", *map(str, ids[1:3])]


def test_a_sparse_matrix_that_would_fill_the_memory_is_refused():
    with pytest.raises(ValueError, match="is sparse, and would take 4000.0 GB"):
        dataset(sparse.coo_array((10**7, 50_000)), np.zeros(10**7, "uint8"))
