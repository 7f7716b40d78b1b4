"""One table, written in many forms, gives the same values."""

import contextlib
import csv
import datetime
import gzip
import io
import random

import pandas as pd
import pytest

from fastak.data.tables import ColumnConverter, read_table
from tests.data.tables.reading import converted

WORDS = ["très", "good,", "bad;", '"quite"', "it's", "so", "naïve", "a|b", "two\nlines", "5%"]


def make_table(rng):
    def column(first, draw):
        """The first cell leaves no doubt about how the column is written."""
        return [first] + [None if rng.random() < 0.1 else draw() for _ in range(rows - 1)]

    rows, start = rng.randint(25, 150), datetime.date(2019, 1, 25)
    columns = {
        "price": column(1234.5, lambda: round(rng.uniform(-3e3, 3e3), rng.randint(0, 3))),
        "count": [rng.randint(0, 20_000) for _ in range(rows)],
        "région": column("Köln", lambda: rng.choice(["Köln", "São Paulo", "Oslo"])),
        "ok": column("True", lambda: rng.choice(["True", "False"])),
        "day": column(str(start), lambda: str(start + datetime.timedelta(rng.randint(0, 999)))),
        "note": column("a fine day out", lambda: " ".join(rng.choices(WORDS, k=6))),
    }
    return dict(rng.sample(list(columns.items()), len(columns)))


def write(table, rng):
    sep, pad = rng.choice(",;\t|"), rng.choice(["", "", " "])
    group, mark = rng.choice([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")])
    day = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"])
    gap, case = rng.choice(["", " ", "NA", "?", "null", "#N/A"]), rng.choice([str.upper, str.lower])

    def spell(name, value):
        if value is None:
            return "" if name == "note" else gap
        if name in ("price", "count"):
            return f"{value:,}".translate({ord(","): group, ord("."): mark})
        if name == "day":
            return datetime.date.fromisoformat(value).strftime(day)
        return case(value) if name == "ok" else value

    rows = [
        [pad + spell(n, v) + pad for n, v in zip(table, row, strict=True)]
        for row in zip(*table.values(), strict=True)
    ]
    rows.insert(rng.randint(0, len(rows)), rng.choice([[], [""] * len(table)]))
    names = None if rng.random() < 0.7 else list(table)
    if names is None:
        titles = rng.choice([[], [["Sales, by day"], []], [["Export"], ["Date:", "2024-01-31"]]])
        rows = [*titles, list(table), *rows]
    before, after = [""] * rng.choice([0, 0, 1]), [""] * rng.choice([0, 0, 2])
    text = io.StringIO()
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator="\n")
    writer.writerows(before + row + after for row in rows)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
    content = text.getvalue().replace("\n", end).encode(encoding)
    return gzip.compress(content) if rng.random() < 0.2 else content, names, encoding


def warns_if_guessed(encoding):
    if encoding == "cp1252":
        return pytest.warns(UserWarning, match="guessed to be cp1252")
    return contextlib.nullcontext()


@pytest.mark.parametrize("seed", range(60))
def test_text_files(read, seed):
    rng = random.Random(seed)
    table = make_table(rng)
    content, names, encoding = write(table, rng)
    with warns_if_guessed(encoding):
        frame = read(content, column_names=names)
    columns = ColumnConverter().infer(frame, "x")
    assert converted(frame, columns) == table
    # A later file may be written another way, and a row alone reads as it does among others.
    content, _, encoding = write(table, rng)
    with warns_if_guessed(encoding):
        assert converted(read(content, expected=[list(table)]), columns) == table
    for row in rng.sample(range(len(frame)), 3):
        alone = converted(read_table(frame.iloc[[row]], "x"), columns)
        assert alone == {name: [values[row]] for name, values in table.items()}


@pytest.mark.parametrize("form", ["nullable", "object", "category", "arrow", "parquet", "xlsx"])
def test_typed_forms(tmp_path, form):
    table = make_table(random.Random(form))
    x = pd.DataFrame(table)
    x["day"], x["ok"] = pd.to_datetime(x["day"]), x["ok"].map({"True": True, "False": False})
    columns = ColumnConverter().infer(read_table(x, "x"), "x")
    if form in ("arrow", "parquet"):
        pytest.importorskip("pyarrow")
    if form in ("parquet", "xlsx"):
        path = tmp_path / f"table.{form}"
        x.to_parquet(path) if form == "parquet" else x.to_excel(path, index=False, startrow=2)
        x = path
    elif form in ("object", "category"):
        x = x.astype(form)
    else:
        x = x.convert_dtypes(dtype_backend="pyarrow" if form == "arrow" else "numpy_nullable")
    frame = read_table(x, "x")
    assert converted(frame, columns) == table
    assert form == "category" or converted(frame) == table
