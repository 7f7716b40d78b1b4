import numpy as np
import pandas as pd
import pytest

from fastak.data.tables import read_table, select
from tests.data.tables.reading import cells_of, converted

ROWS = [(1, "x"), (2, "y")]


@pytest.mark.parametrize(
    "x",
    [
        ROWS,
        np.array(ROWS),
        np.array(ROWS, "S"),
        np.array(ROWS, object),
        np.array(ROWS, [("a", ">i4"), ("b", "S1")]),
        [{"a": 1, "b": "x"}, {"b": "y", "a": 2}],
        {"a": pd.Series([1, 2], index=[7, 3]), "b": ["x", "y"]},
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS, columns=[" a", "b "], index=["p", "p"]),
    ],
)
def test_every_form_gives_the_same_frame(x):
    frame = read_table(x, "x", column_names=["a", "b"])
    assert converted(frame) == {"a": [1, 2], "b": ["x", "y"]}
    assert frame.index.equals(pd.RangeIndex(2))
    assert read_table(frame, "x", column_names=["a", "b"]).equals(frame)
    assert list(read_table(frame[["b"]], "x", column_names=["a", "b"])) == ["b"]


def test_a_frame_is_neither_changed_nor_copied():
    x = pd.DataFrame({" e\u0301": [1.0, 2.0]}, index=[5, 6])
    frame = read_table(x, "x")
    assert (list(frame), list(x), list(x.index)) == (["é"], [" e\u0301"], [5, 6])
    assert np.shares_memory(frame["é"].to_numpy(), x.iloc[:, 0].to_numpy())


def test_unnamed_data_takes_the_layout_of_its_width():
    expected = [["a", "y", "b"], ["a", "b"]]
    assert list(read_table(np.ones((1, 2)), "x", expected=expected)) == ["a", "b"]
    assert list(read_table(np.ones((1, 3)), "x", expected=expected)) == ["a", "y", "b"]
    assert cells_of(read_table(["p", None], "x")) == {"0": ["p", None]}
    assert list(read_table(pd.DataFrame([[1, 2, 3]])[[0, 2]], "x", expected=[["0", "2"]])) == [
        "0",
        "2",
    ]
    with pytest.raises(ValueError, match="x has 4 column.*2 or 3"):
        read_table(np.ones((1, 4)), "x", expected=expected)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2], [3]], "Row 1 of x has 1 cells, but row 0 has 2"),
        ({"a": [1, 2], "b": [1]}, "'b' of x has 1 rows"),
        (np.ones((2, 2, 2)), r"not \(2, 2, 2\)"),
        (np.ones((1, 50_001)), "limit is 50,000"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), "2 columns named 'a'"),
        ([], "no rows"),
        (None, "of type NoneType"),
    ],
)
def test_what_is_no_table(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(x, "x")


def test_select():
    frame = read_table({"Sale Price": [1], "a": [2], "A": [3], "weight": [4]}, "x")
    assert [s[0] for s in select(frame, ["A", "sale_price", "a"], "x")] == [3, 1, 2]
    with pytest.raises(ValueError, match="no columns 'wieght', 'z'. Did you mean 'weight'"):
        select(frame, ["wieght", "z"], "x")
    with pytest.raises(ValueError, match="no column '_a'"):
        select(frame, ["_a"], "x")
    with pytest.raises(ValueError, match="no column 'A'"):
        select(frame[["a"]], ["a", "A"], "x")
