import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

from fastak.data.tables import Column, ColumnConverter, _limits, read_table
from tests.data.tables.reading import converted

N = 40


def infer(values, label="v", cells=None):
    return (cells or ColumnConverter()).infer(read_table({label: values}, "x"), "x")[0]


def convert(values, kind, form=None, **settings):
    frame = read_table({"v": values}, "x")
    return converted(frame, [Column("v", kind, form)], ColumnConverter(**settings))["v"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3] * N, "numerical"),
        (["1.5", " ", "NA", "2"] * N, "numerical"),
        ([1.0, None] * N, "numerical"),
        ([f"{i * 3} kg" for i in range(N)], "numerical"),
        ([*map(str, range(0, 99, 2)), *["unknown"] * 20], "numerical"),
        (list(range(1980, 2020)), "numerical"),
        ([0, 1, 2], "numerical"),
        (pd.to_timedelta([1, 2], "s"), "numerical"),
        (["0", "1", "2", "3+"] * N, "categorical"),
        (["01234", "90210"] * N, "categorical"),
        ([True, False], "categorical"),
        ([True, None, False], "categorical"),
        (pd.Categorical(range(N)), "categorical"),
        (["a", "b", "c"], "categorical"),
        (["yes", None] * N, "categorical"),
        (["1.2.10", "1.3.11"] * N, "categorical"),
        (["Bank transfer by post", "Cash at the desk"] * N, "categorical"),
        (["2024-01-31", "", "2024-02-01"], "date"),
        (["18.00.00", "19.00.00"], "date"),
        (pd.period_range("2020-01", periods=3, freq="M"), "date"),
        ([f"this is review number {i}" for i in range(N)], "text"),
        ([f"送餐很快味道不错{i}" for i in range(N)], "text"),
        (list(range(1, N)), "an id"),
        ([f"K-{i}" for i in range(N)], "an id"),
        ([str(2**60 + i) for i in range(N)], "an id"),
        ([2**60 + i for i in range(N)], "an id"),
        ([7] * N, "constant"),
        (["a", "a "], "constant"),
        ([None, "", "n/a"], "empty"),
        ([np.nan] * 3, "empty"),
    ],
)
def test_types(values, expected):
    column = infer(values)
    assert (column.reason or column.type) == expected


def test_names_tell_ids_from_amounts():
    reasons = [infer(np.arange(N) * 7, name).reason for name in ("user_id", "UserId", "paid")]
    assert reasons == ["an id", "an id", ""]


def test_column_types():
    frame = read_table({"age": [1, 2], "zip": [3, 3], "note": ["a", "b"]}, "x")
    columns = ColumnConverter().infer(frame, "x", {"Zip": "categorical", "note": "ignore"})
    assert columns[1:] == (
        Column("zip", "categorical"),
        Column("note", "ignore", None, "column_types"),
    )
    with pytest.raises(ValueError, match="'agee'.*Did you mean 'age'"):
        ColumnConverter().infer(frame, "x", {"agee": "text"})
    with pytest.raises(ValueError, match="Did you mean 'numerical'"):
        ColumnConverter().infer(frame, "x", {"age": "numeric"})


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\N{NARROW NO-BREAK SPACE}234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("($1,200.50)", -1200.5),
        ("\N{MINUS SIGN}3,5 €", -3.5),
        ("7-", -7),
        ("12.5%", 0.125),
        ("1,5E-3", 0.0015),
        ("-inf", -np.inf),
        ("#DIV/0!", None),
        (b" 4 ", 4),
        (decimal.Decimal("0.25"), 0.25),
    ],
)
def test_numbers(cell, number):
    assert convert([cell, None], "numerical") == [number, None]


def test_ambiguous_numbers():
    with pytest.raises(ValueError, match="'1,234' in row 1.*decimal"):
        infer(["5", "1,234"])
    assert converted(read_table({"a": ["1.234", "5"], "b": ["0,5", "1"]}, "x"))["a"] == [1234, 5]
    assert convert(["1,234"], "numerical", "0,0") == [1.234]
    assert convert(["1.234", "0.5"], "numerical", "0,0") == [1.234, 0.5]
    assert convert(["1.234"], "numerical", read_options={"thousands": "."}) == [1234]
    assert convert(["3 kg", "4"], "numerical", infer(["1 kg", "2 kg"]).format) == [3, 4]


def test_dirty_cells_warn_once_and_are_errors_when_they_are_most():
    values = ["1", "2", "ca. 3", "4", "5"]
    assert infer(values).type == "numerical"
    with pytest.warns(UserWarning, match="'v' of x has 1 cell.*'ca. 3' in row 2"):
        assert convert(values, "numerical") == [1, 2, None, 4, 5]
    with pytest.warns(UserWarning, match="not dates.*'2023-02-30' in row 1"):
        assert convert(["2023-02-28", "2023-02-30"], "date") == ["2023-02-28", None]
    with pytest.raises(ValueError, match="2 cell.*'a' in row 0"):
        convert(["a", "1_0", "3"], "numerical")


def test_the_users_markers():
    markers = {"missing_values": (-200, -999.9, "unknown")}
    original = np.array([-999.9, 1], "float32")
    assert convert(original, "numerical", **markers) == [None, 1]
    assert original[0] < 0
    assert convert(["-200,0", "unknown", "1,5"], "numerical", **markers) == [None, None, 1.5]
    assert convert([-200.0, "-200.0", "a"], "categorical", **markers) == [None, None, "a"]
    assert convert(["unknown", "None", " "], "text", **markers) == [None, "None", None]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *[
            (cell, "2024-01-31")
            for cell in (
                *("31/01/2024", "1/31/24", "31.01.2024", "2024/1/31", "31-Jan-24", "2024年1月31日"),
                *("Wed, January 31st, 2024", 45322, 20240131, datetime.date(2024, 1, 31)),
            )
        ],
        ("2024-Q2", "2024-04-01"),
        ("2024-01-31T01:30:00.5+02:00", "2024-01-30 23:30:00.500000"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05:00"),
        ("18.00.00", "1970-01-01 18:00:00"),
        (datetime.time(6, 30), "1970-01-01 06:30:00"),
        (pd.Timestamp("2024-01-31 01:00+01:00"), "2024-01-31"),
        ("1500-01-01", "1500-01-01"),
    ],
)
def test_dates(cell, moment):
    assert convert([cell, None], "date") == [moment, None]


def test_day_or_month_first():
    unclear = ["01/02/2024", "03/04/2024"]
    for values in (unclear, [*unclear, "13/01/2024", "01/13/2024"] * 9):
        with pytest.raises(ValueError, match="'01/02/2024' in row 0.*dayfirst"):
            converted(read_table({"v": values}, "x"), [Column("v", "date")])
    with pytest.raises(ValueError, match="dayfirst"):
        infer(unclear)
    beside = read_table({"a": unclear, "b": ["01/13/2024", "01/14/2024"]}, "x")
    assert converted(beside)["a"][0] == "2024-01-02"
    assert convert(unclear, "date", infer([*unclear, "13/04/2024"]).format)[0] == "2024-02-01"
    assert convert([*unclear, "01/13/2024"], "date", "dmy")[0] == "2024-01-02"
    assert convert(unclear, "date", read_options={"dayfirst": False})[0] == "2024-01-02"
    assert convert(["10.03.04"], "date", "time") == ["1970-01-01 10:03:04"]
    cells = ColumnConverter(read_options={"date_format": "%y%m%d"})
    frame = read_table({"v": [240131, 240201]}, "x")
    assert converted(frame, cells=cells) == {"v": ["2024-01-31", "2024-02-01"]}


def test_categories_are_the_same_in_any_type():
    assert convert([1, 1.0, "1", "1.0", " 1", b"1"], "categorical") == ["1"] * 6
    assert convert([True, "True", "TRUE"], "categorical") == ["True"] * 3
    assert convert(np.array([0.1], "float32"), "categorical") == convert(["0.10"], "categorical")
    assert convert(["007", "7", "e\u0301", "?"], "categorical") == ["007", "7", "é", None]
    assert convert([1234], "categorical", infer(["01234", "90210"]).format) == ["01234"]
    assert convert([1, 0], "categorical", infer([True, False]).format) == ["True", "False"]
    codes, values = ColumnConverter().strings(
        pd.Series(["a", None, "a "]), Column("v", "text"), "x"
    )
    assert (codes.dtype, codes.tolist(), values) == ("int32", [0, -1, 0], ["a"])


def test_cells_that_cannot_be_read(monkeypatch):
    with pytest.raises(ValueError, match="not UTF-8 in row 1"):
        convert([b"a", b"\xff"], "text")
    with pytest.raises(TypeError, match=r"holds \[1\] in row 1"):
        infer(pd.Series(["a", [1]]))
    monkeypatch.setattr(_limits, "MAX_CELL_LENGTH", 5)
    with pytest.raises(ValueError, match="more than 5 characters.*row 1"):
        infer(["a", "abcdef"])
    monkeypatch.setattr(_limits, "MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match="3 categories"):
        infer(["a", "b", "c"])


@pytest.mark.parametrize(
    ("cells", "expected", "kind"),
    [
        (["1", "0"], [1, 0], "i"),
        (["1", "", "0", "NA"], [1, None, 0, None], "O"),
        (["TRUE", "false"], [True, False], "b"),
        (["0.5", "1"], [0.5, 1.0], "f"),
        (["01", "2"], ["01", "2"], "O"),
        (["None", "Mild ", "", "?"], ["None", "Mild", None, None], "O"),
        (["NA", "EU", "AS"], ["NA", "EU", "AS"], "O"),
        (["yes", "no", "NA"], ["yes", "no", None], "O"),
    ],
)
def test_labels_of_a_file(read, cells, expected, kind):
    frame = read("a,y\n" + "".join(f"1,{cell}\n" for cell in cells))
    labels = ColumnConverter().targets(frame["y"], "y", "labels")
    assert (repr(labels.tolist()), labels.dtype.kind) == (repr(expected), kind)


@pytest.mark.parametrize(
    ("series", "expected", "dtype"),
    [
        (pd.Series([1, 2], dtype="int8"), [1, 2], "int8"),
        (pd.Series([1, 2], dtype="Int16"), [1, 2], "int16"),
        (pd.Series([1, None], dtype="Int64"), [1, None], "O"),
        (pd.Series([3, 4], dtype="category"), [3, 4], "int64"),
        (pd.Series(["1", "2"]), ["1", "2"], "O"),
        (pd.Series([b"a", None]), [b"a", None], "O"),
    ],
)
def test_typed_labels_keep_their_type(series, expected, dtype):
    labels = ColumnConverter().targets(series, "y", "labels")
    assert (repr(labels.tolist()), labels.dtype) == (repr(expected), dtype)


def test_other_targets():
    assert ColumnConverter().targets(pd.Series([1, None]), "y", "strings").tolist() == ["1", None]
    numbers = ColumnConverter((-1,)).targets(pd.Series(["1,5", "", "-1"]), "y", "numbers")
    np.testing.assert_array_equal(numbers, [1.5, np.nan, np.nan])
    with pytest.raises(ValueError, match="'high' in row 2.*classifier"):
        ColumnConverter().targets(pd.Series(["1", "2", "high"]), "y", "numbers")
