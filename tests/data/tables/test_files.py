import gzip
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fastak.data import MISSING
from fastak.data.tables import ColumnConverter, _limits, is_path, read_table
from fastak.data.tables.files import _delimited, _records
from tests.data.tables.reading import cells_of, converted

TABLE = {"a": [1, 2, 3], "b": ["x", "y", "x"], "c": [1.5, 2.5, 4.0]}
ROWS = "1,x,1.5\n2,y,2.5\n3,x,4\n"
CLEAN = "a,b,c\n" + ROWS


@pytest.mark.parametrize(
    "text",
    [
        "Report\n" + CLEAN,
        "Report, final\n\n" + CLEAN,
        "Report,,\n,,\n" + CLEAN,
        "Exported:,2024-01-31\nRows:,3\n" + CLEAN,
        "# made by a tool, version 2\n# for you\n" + CLEAN,
        "group,,other\n" + CLEAN,
        "sep=|\n" + CLEAN.replace(",", "|"),
        "```csv\n" + CLEAN + "```\n",
        "a,b,c\n" + ROWS.replace("\n", ",\n"),
        "a,b,c,,\n" + ROWS,
        ",a,,b,c\n,1,,x,1.5\n,,,,\n  \n,2,,y,2.5\n,3,,x,4",
        'a, "b" , c\n1, "x" , 1.5\n2, "y", 2.5\n3, x, 4\n',
        "a   b  c\n1   x  1.5\n2   y  2.5\n3   x  4\n",
        CLEAN.replace("x", "x\0\0") + "\x1a",
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
    ],
)
def test_untidy_files_read_like_a_clean_one(read, text):
    assert cells_of(read(text)) == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Total,,8\n", "'Total'.*skipped"),
        (CLEAN + "\nSource: us\n", "Source: us.*skipped"),
        ("a,b,c\nkg,,m/s\n" + ROWS, "'kg'.*units"),
        ("a,b,c\n1,x,1.5\n" + "a,b,c\n2,y,2.5\n3,x,4\n", "repeats its header 1 time"),
    ],
)
def test_rows_that_are_no_data_are_reported(read, text, message):
    with pytest.warns(UserWarning, match=message):
        assert converted(read(text)) == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T\n\n" + CLEAN + "4,y,1,5\n5,x,2\n", "Line 7 of x .* 4 cell.*table has 3"),
        (CLEAN + "4,y", "Line 5 of x .* 2 cell"),
        ("a,b,c,\n1,x,2,\n2,y,1,5\n3,x,4,\n", "Line 3"),
        ("a,b\nx,y,z\np,q,r\n", "Line 2 of x .* 3 cell"),
        (ROWS, "no header.*column_names"),
        ("ham\thello\nspam\twin\nham\tbye\n", "no header.*column_names"),
        ("a,b,a\n" + ROWS, "2 columns named 'a'"),
        ("a,b,c\n", "no rows"),
        ("\n \n", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), r"\.xls"),
        (b"PK\x03\x04 cut short", "not a whole xlsx"),
        (b"PAR1\0\0 cut short", "Parquet"),
        (np.random.default_rng(0).bytes(2000), "Save it as"),
        ("a,b\néé,é\n".encode() + b"\xff,1\n", "UTF-8, but line 3"),
    ],
)
def test_broken_files_are_errors(read, text, message):
    if str(text).startswith("b'PAR1"):
        pytest.importorskip("pyarrow")
    with pytest.raises(ValueError, match=message):
        read(text)


def test_ragged_rows_can_be_padded_or_skipped(read):
    assert cells_of(read(CLEAN + "4,y\n", read_options={"ragged": "pad"}))["c"][3] is None
    with pytest.warns(UserWarning, match="2 row.*line 5"):
        assert cells_of(read(CLEAN + "4,y\n5,y,1,2\n", read_options={"ragged": "skip"})) == TABLE


def test_errors_count_the_lines_inside_quoted_cells(read):
    with pytest.raises(ValueError, match="Line 6 of x .* 3 cell"):
        read('n,t\n1,"a\nb"\n\n2,c\n3,d,e\n4,f\n')


def test_headers_and_names(read):
    names, layouts = ["a", "b", "c"], [["a", "b", "c"], ["a", "b"]]
    assert cells_of(read(ROWS, column_names=names)) == TABLE
    assert cells_of(read(ROWS.replace("\n", ",\n"), column_names=names)) == TABLE
    assert cells_of(read(CLEAN, column_names=names)) == TABLE
    assert cells_of(read(CLEAN, column_names=["p", "q", "r"])) == TABLE
    renamed = read(CLEAN, column_names=["p", "q", "r"], read_options={"header": 0})
    assert cells_of(renamed)["p"] == [1, 2, 3]
    assert cells_of(read("1,x\n", column_names=names, expected=layouts)) == {"a": [1], "b": ["x"]}
    assert cells_of(read("B,A\nx,1\n", expected=layouts)) == {"B": ["x"], "A": [1]}
    assert cells_of(read("a,b,c\n,x,\n", expected=layouts))["b"] == ["x"]
    assert cells_of(read("7,,\n" + ROWS, column_names=names))["a"] == [7, 1, 2, 3]
    assert cells_of(read(",y,\n" + ROWS, column_names=names))["b"] == ["y", "x", "y", "x"]
    assert list(read(",v\n0,5\n1,7\n")) == ["Unnamed: 0", "v"]
    assert list(read("land,2019,2020\nx,5,6\ny,7,9\n")) == ["land", "2019", "2020"]
    assert list(read(ROWS, read_options={"header": None})) == ["0", "1", "2"]
    assert cells_of(read("9,9,9\n" + CLEAN, read_options={"skiprows": 1})) == TABLE
    with pytest.raises(ValueError, match=r"2 name.*3 column"):
        read(ROWS, column_names=["a", "b"])
    with pytest.raises(ValueError, match=r"4 column.*2 or 3"):
        read("1,2,3,4\n", expected=layouts)


def test_single_columns(read):
    texts = ["Well, no", "fine", "a, b, c", "so so", "good"]
    assert cells_of(read("text\n" + "\n".join(texts))) == {"text": texts}
    assert cells_of(read("\n".join(texts), column_names=["text"])) == {"text": texts}
    assert converted(read("price\n1,5\n2,25\n3,5\n")) == {"price": [1.5, 2.25, 3.5]}
    assert cells_of(read('v\n1\n""\n\n3\n')) == {"v": [1, None, 3]}
    assert cells_of(read("Report\n\nv\n1\n2\n")) == {"v": [1, 2]}
    frame = read("1 good , very good\n0 bad\n", column_names=["label", "text"])
    assert cells_of(frame) == {"label": [1, 0], "text": ["good , very good", "bad"]}


def test_quotes(read):
    names = {"column_names": ["label", "text"]}
    for texts in (['"open', "plain", 'close"'], ['"Hi" she said', '"whole"', '5" wide']):
        assert cells_of(read("".join(f"a\t{t}\n" for t in texts), **names))["text"] == texts
    frame = read('n,t\n1,"a, ""b""\nc"\n2,5" wide\n3,"Hi" there\n')
    assert cells_of(frame)["t"] == ['a, "b"\nc', '5" wide', '"Hi" there']
    frame = read("n,t\n1,'a, b'\n2,\"c\n", read_options={"quotechar": "'", "sep": ","})
    assert cells_of(frame)["t"] == ["a, b", '"c']
    assert cells_of(read('n,t\n1,"a"\n', read_options={"quoting": 3}))["t"] == ['"a"']
    with pytest.raises(ValueError, match="each look like a whole row"):
        read('n,t\n1,"a\n2,b"\n')
    with pytest.warns(UserWarning, match="cut short"):
        read('n,t\n1,"a, b"\n2,"c and')


def test_the_readers_common_spellings_of_missing_are_among_all_of_them():
    assert {text.lower() for text in _delimited._COMMON_MISSING} <= MISSING


def test_cells_far_down_a_file_keep_their_digits(read, monkeypatch):
    monkeypatch.setattr(_records, "_BLOCK", 500)
    rows = [f'{i};{i};{i};"two\nlines";{i}' for i in range(1000)]
    rows[777] = "007;9007199254740993;12.000;x;"
    rows[778] = "1;;1;x;1"
    frame = read("a;b;c;t;e\n" + "\n".join(rows))
    assert frame.iloc[777, :3].tolist() == ["007", "9007199254740993", "12.000"]
    assert frame["e"].dtype == "float64"
    assert len(frame) == 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234;1,5\n2.500;2\n", [1234, 2500]),
        ("a;b\n1.234;1.5\n2.500;2\n", [1.234, 2.5]),
        ("a;b\n1,234;1\n2,500;2\n", [1.234, 2.5]),
        ("a;b\n1.234;1\n2.500;2\n", [1234, 2500]),
        ('a,b\n"1,234",1\n"2,500",2\n', [1234, 2500]),
        ("a\tb\n1,234\t0,5\n2,500\t2\n", [1.234, 2.5]),
    ],
)
def test_the_whole_file_settles_the_decimal_mark(read, text, expected):
    assert converted(read(text))["a"] == expected


def test_training_settles_what_one_row_leaves_open(read):
    columns = ColumnConverter().infer(read("a;b\n92.893;0.5\n93.5;1\n"), "x")
    assert converted(read("a;b\n92.893;1\n"), columns)["a"] == [92.893]
    assert converted(read("a;b\n92.893;1,5\n"), columns)["a"] == [92893]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Zürich für 5 € \N{EN DASH} l\N{RIGHT SINGLE QUOTATION MARK}été"),
        ("cp1250", "Zażółć gęślą jaźń bo właśnie się skończył piękny dzień"),
        ("cp1251", "Съешь ещё этих мягких французских булок да выпей чаю"),
        ("cp932", "今日はとても良い天気ですね。明日も晴れるでしょう"),
        ("gb18030", "今天的天气非常好，我们一起去公园散步吧"),  # noqa: RUF001
    ],
)
def test_code_pages(read, encoding, text):
    texts = [f"{text} {i}" for i in range(12)]
    content = ("n\tt\n" + "".join(f"1\t{t}\n" for t in texts)).encode(encoding)
    with pytest.warns(UserWarning, match=f"guessed to be {encoding}.*{text[:5]}.*read_options"):
        assert cells_of(read(content))["t"] == texts
    assert cells_of(read(content, read_options={"encoding": encoding}))["t"] == texts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("first", ["plain", '<meta charset="cp1251">', "\x1b[0m", "+AGE-"])
@pytest.mark.parametrize("last", ["e", "é"])
def test_unicode_is_never_a_guess(read, encoding, first, last):
    texts = [first, *["a long row of nothing but ASCII " * 10] * 1000, last]
    content = ("n\tt" + "".join(f"\n1\t{t}" for t in texts)).encode(encoding)
    assert cells_of(read(content))["t"] == texts


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.XLSX"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Title"], [], list(TABLE), *zip(*TABLE.values(), strict=True)]:
        sheet.append([None, None, *row])
    book.save(path)
    assert cells_of(read_table(path, "x")) == TABLE
    sheet.append([None, None, "Total", None, 8])
    book.copy_worksheet(sheet).title = "again"
    book.save(path)
    with pytest.warns(UserWarning, match="several sheets|Total") as caught:
        assert cells_of(read_table(path, "x")) == TABLE
    assert len(caught) == 2
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read_table(path, "x", read_options={"sheet_name": "date"})
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"], [2, "=A3*2"]):
        book.active.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="B2 .* never computed"):
        read_table(path, "x")


def test_paths_options_and_limits(read, tmp_path, monkeypatch):
    assert [is_path(x) for x in ("a.csv", tmp_path, ["a.csv"])] == [True, True, False]
    with pytest.raises(FileNotFoundError, match="no file at"):
        read_table(tmp_path / "absent.csv", "x")
    with pytest.raises(ValueError, match="Did you mean 'decimal'"):
        read(CLEAN, read_options={"decimals": ","})
    with pytest.raises(ValueError, match="'encoding'.*'utf-9'"):
        read(CLEAN, read_options={"encoding": "utf-9"})
    with pytest.raises(ValueError, match="50,001 columns"):
        read("a," * 50_000 + "a\n" + "1," * 50_000 + "1\n")
    monkeypatch.setattr(_limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="more than 1,000 bytes"):
        read(gzip.compress(CLEAN.encode() * 100, mtime=0))


@pytest.mark.parametrize(
    ("path", "names", "shape", "others"),
    [
        ("air_quality/AirQualityUCI.csv", None, (9357, 15), {"date": 2}),
        ("adult/adult-test.csv.gz", list("abcdefghijklmno"), (16281, 15), {"categorical": 9}),
        ("sms_spam/sms.tsv", ["y", "t"], (5574, 2), {"categorical": 1, "text": 1}),
        ("sst2/stsa.binary.dev", ["y", "t"], (872, 2), {"text": 1}),
        ("waimai_zh/waimai_10k.csv", None, (11987, 2), {"text": 1}),
        ("m4_hourly/Hourly-train.csv.gz", None, (414, 961), {"ignore": 1}),
        ("ett/ETTh1.csv.gz", None, (17420, 8), {"date": 1}),
        ("air_passengers/airline-passengers.csv", None, (144, 2), {"date": 1}),
        ("bank_marketing/bank-additional.csv", None, (4119, 21), {"categorical": 11}),
        (
            "telco_churn/Telco-Customer-Churn.csv",
            None,
            (7043, 21),
            {"ignore": 1, "categorical": 16},
        ),
        ("titanic/kaggle_train.csv", None, (891, 12), {"ignore": 1, "text": 1, "categorical": 4}),
    ],
)
def test_real_tables(path, names, shape, others):
    path = Path(os.environ.get("FASTAK_DATA", ""), path)
    if not path.is_file():
        pytest.skip(f"set FASTAK_DATA to a folder that holds {path.name}")
    frame = read_table(path, "x", column_names=names)
    columns = ColumnConverter().infer(frame, "x")
    assert frame.shape == shape
    types = pd.Series([column.type for column in columns if column.type != "numerical"])
    assert types.value_counts().to_dict() == others
    converted(frame, columns)
