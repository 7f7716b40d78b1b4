"""Tables as reports and spreadsheets leave them: with totals, units, money and short dates."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fastak.data.specs._table import RawTable
from fastak.data.tables import ColumnConverter, read_table

HEADER = ("shop", "year", "area", "price")
LABELS = ["", "All", "Total général", "Gesamtergebnis", "Razem", "Σύνολο"]


def rows_of(rng, count):
    areas = rng.uniform(20, 200, count).round(1)
    return [("abc"[i * 3 // count], 2001 + i % 3, a, int(a * 10)) for i, a in enumerate(areas)]


def total(label, rows):
    return label, "", round(sum(row[2] for row in rows), 1), sum(row[3] for row in rows)


def written(rows, form, folder):
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([cell or None for cell in row])
        book.save(folder / "table")
    else:
        (folder / "table").write_text("".join(",".join(map(str, r)) + "\n" for r in rows), "utf-8")
    return folder / "table"


def values_of(frame, label):
    cells = ColumnConverter()
    (column,) = cells.infer(frame[[label]], "x")
    return cells.numbers(frame[label], column, "x").tolist()


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("where", ["last", "first", "above notes", "subtotals", "both", "on top"])
def test_totals_are_found_by_their_sums(where, seed, form, tmp_path):
    rng = np.random.default_rng([seed, len(where)])
    rows, label = rows_of(rng, rng.integers(12, 200)), rng.choice(LABELS).item()
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row[0])]
    below = [row for group in groups for row in (*group, total(label, group))]
    laid_out = {
        "last": [*rows, total(label, rows)],
        "first": [total(label, rows), *rows],
        "above notes": [*rows, total(label, rows), ("Mean", "", 99.5, 995), ("By us", "", "", "")],
        "subtotals": below,
        "both": [*below, total(label, rows)],
        "on top": [row for group in groups for row in (total(label, group), *group)],
    }[where]
    with pytest.warns(UserWarning, match="skipped as totals"):
        frame = read_table(written([HEADER, *laid_out], form, tmp_path), "x")
    assert values_of(frame, "price") == [row[3] for row in rows]


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "what", ["mean", "statistics", "rounded", "one subtotal", "note", "headings", "units"]
)
def test_so_are_other_rows_that_are_no_data(what, seed, form, tmp_path):
    rng = np.random.default_rng(seed)
    rows = [(*row[:3], int(rng.integers(500, 5000))) for row in rows_of(rng, 60)]

    def of(label, statistic):
        return label, "", *statistic([row[2:] for row in rows], axis=0).round(2).tolist()

    laid_out = {
        "mean": [*rows, of("Keskiarvo", np.mean)],
        "statistics": [of("Ø", np.mean), of("Σ", np.sum), of("Höchst", np.max), *rows],
        "rounded": [*rows, ("All", "", "", sum(row[3] for row in rows) + 2)],
        "one subtotal": [*rows[:20], total("a", rows[:20]), *rows[20:]],
        "note": [*rows[:30], ("Vorläufig", "", "", ""), *rows[30:], ("", "", "Lähde: me", "")],
        "headings": [r for i in (0, 20, 40) for r in ((f"第{i}", "", "", ""), *rows[i : i + 20])],
        "units": [*rows[:30], ("", "", "m2", "EUR"), *rows[30:]],
    }[what]
    with pytest.warns(UserWarning, match="skipped as totals"):
        frame = read_table(written([HEADER, *laid_out], form, tmp_path), "x")
    assert values_of(frame, "price") == [row[3] for row in rows]


@pytest.mark.parametrize(
    "row", [("a", "", "", ""), ("a", "none yet", "open", ""), ("", "open", "open", "open")]
)
def test_a_row_that_only_lacks_its_numbers_is_data(row, tmp_path):
    rows = rows_of(np.random.default_rng(0), 60)
    assert len(read_table(written([HEADER, *rows[:9], row, *rows[9:]], "csv", tmp_path), "x")) == 61


def test_a_total_in_a_frame_is_left_out_unless_every_row_is_wanted():
    rows = rows_of(np.random.default_rng(0), 20)
    frame = pd.DataFrame([*rows, total("All", rows)], columns=HEADER)
    with pytest.warns(UserWarning, match="from \\['All'.*are skipped"):
        assert len(read_table(frame, "x")) == 20
    assert len(read_table(frame, "x", every_row=True)) == 21
    assert len(read_table(frame, "x", read_options={"ragged": "error"})) == 21


def test_ragged_keeps_them(tmp_path):
    rows = rows_of(np.random.default_rng(0), 20)
    path = written([HEADER, *rows, total("All", rows)], "csv", tmp_path)
    assert len(read_table(path, "x", read_options={"ragged": "error"})) == 21


def test_ordinary_numbers_are_never_taken_for_totals(read):
    rng = np.random.default_rng(0)
    draws = (
        lambda n: rng.integers(0, 3, n),
        lambda n: rng.geometric(0.3, n),
        lambda n: rng.integers(-2, 3, n),
    )
    for count, draw, _ in itertools.product((10, 14, 40), draws, range(25)):
        frame = pd.DataFrame({"a": draw(count), "b": draw(count)})
        assert len(read(frame.to_csv(index=False))) == count


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("units", [("", "", "m2", ""), ("name", "", "m2", "")])
def test_a_row_of_units_is_skipped(units, form, tmp_path):
    rows = rows_of(np.random.default_rng(0), 60)
    with pytest.warns(UserWarning, match="skipped as units"):
        assert len(read_table(written([HEADER, units, *rows], form, tmp_path), "x")) == 60


@pytest.mark.parametrize("sep", [";", "\t", ","])
@pytest.mark.parametrize(
    "write", ["${:,}".format, "USD {:,}".format, lambda n: f"{n:,} €".replace(",", ".")]
)
def test_whole_amounts_of_money_have_no_three_decimals(sep, write, read):
    costs = [950, 24646, 720, 1310, 88125, 15]
    frame = pd.DataFrame({"cost": map(write, costs), "n": range(6)})
    assert values_of(read(frame.to_csv(sep=sep, index=False)), "cost") == costs


def test_prices_of_fuel_do():
    assert values_of(pd.DataFrame({"p": ["$3.459", "$4", "$3.899"]}), "p") == [3.459, 4, 3.899]


@pytest.mark.parametrize(
    "form",
    ["{}kg", "{}°C", "{} m2", "A${}", "USD {}", "{} CHF", "{}km/h", "Rs. {}", "{} sq ft", "${}/hr"],
)
def test_a_number_with_a_unit_is_a_number(form):
    numbers = list(np.arange(30) * 3.5)
    assert values_of(pd.DataFrame({"size": map(form.format, numbers)}), "size") == numbers


def test_a_unit_may_be_singular_or_plural():
    frame = pd.DataFrame({"age": ["1 year", "2 years", "10 years"] * 4})
    assert values_of(frame, "age")[:3] == [1, 2, 10]


@pytest.mark.parametrize("labels", [["$5", "$10"], ["1e3", "1E3"], ["1.1", "1.10"]])
def test_labels_stay_as_they_were_written(labels, read):
    frame = read("n,label\n" + "".join(f"{n},{labels[n % 2]}\n" for n in range(4)))
    assert ColumnConverter().targets(frame["label"], "y", "labels").tolist() == labels * 2


def test_thousands_and_millions_are_multiplied_out():
    frame = pd.DataFrame({"sales": ["$950", "$1.2K", "$30k", "$2.5M", "n/a"] * 4})
    assert values_of(frame, "sales")[:4] == [950, 1200, 30_000, 2_500_000]
    assert values_of(pd.DataFrame({"kelvin": ["273K", "300K"] * 4}), "kelvin")[:2] == [273, 300]


def test_durations_go_past_a_day():
    frame = pd.DataFrame({"took": ["7:20:00", "23:59:59", "24:00:01", "130:05:00"]})
    cells = ColumnConverter()
    found = cells.dates(frame["took"], cells.infer(frame, "x")[0], "x") - np.datetime64(0, "s")
    assert list(found) == list(pd.to_timedelta(frame["took"]))


def test_text_that_is_dropped_as_an_id_is_named_unless_it_is_called_one():
    frame = pd.DataFrame({"lap": [f"{n + 25}h10m" for n in range(30)], "n": np.arange(30) % 3})
    with pytest.warns(UserWarning, match="'lap' of x is ignored as an id.*'25h10m'"):
        RawTable.read(frame, "x", ColumnConverter()).typed("x", None)
    named = RawTable.read(frame.rename(columns={"lap": "lap_id"}), "x", ColumnConverter())
    assert named.typed("x", None)[0].reason == "an id"


@pytest.mark.parametrize("freq", ["D", "B", "W"])
def test_dates_that_may_start_with_the_year_are_not_guessed(freq):
    days = pd.date_range("2024-01-01", periods=60, freq=freq)
    with pytest.raises(ValueError, match='"date_format": "%y-%m-%d"'):
        ColumnConverter().infer(pd.DataFrame({"day": days.strftime("%y-%m-%d")}), "x")
    usual = pd.DataFrame({"day": days.strftime("%d-%m-%y")})
    assert ColumnConverter().infer(usual, "x")[0].format == "dmy"


def test_labels_that_differ_only_as_text_stay_apart(read):
    frame = read("n,section\n1,1.1\n2,1.2\n3,1.10\n4,1.1\n")
    found = ColumnConverter().targets(frame["section"], "y", "labels")
    assert found.tolist() == ["1.1", "1.2", "1.10", "1.1"]
    assert values_of(frame, "section") == [1.1, 1.2, 1.1, 1.1]


def test_a_frames_whole_number_names_are_names():
    frame = pd.DataFrame([[10, 11, 12]])
    assert read_table(frame, "x", expected=[["2", "0", "1"]])["2"][0] == 12
    assert read_table(frame.to_numpy(), "x", expected=[["2", "0", "1"]])["2"][0] == 10


@pytest.mark.parametrize("name", ["date", "Order Date", "shipDate", "date_of_sale", "下单日期"])
@pytest.mark.parametrize("numbers", [[45296, 45322], ["45296", "45322"], [20240105, 20240131]])
def test_numbers_that_are_called_a_date_are_one(name, numbers):
    frame, cells = pd.DataFrame({name: numbers}), ColumnConverter()
    (column,) = cells.infer(frame, "x")
    assert column.type == "date"
    days = cells.dates(frame[name], column, "x").astype("datetime64[D]").astype(str)
    assert days.tolist() == ["2024-01-05", "2024-01-31"]


def test_other_numbers_of_that_size_are_not():
    names = ["price", "sales to date", "paidToDate", "update", "candidate"]
    frame = pd.DataFrame(dict.fromkeys(names, (45296, 45322)) | {"date": (3, 45322)})
    assert {column.type for column in ColumnConverter().infer(frame, "x")} == {"numerical"}


@pytest.mark.parametrize("write", [str, lambda took: str(took.to_pytimedelta())])
def test_durations_as_pandas_and_python_write_them(write):
    took, cells = pd.to_timedelta(np.arange(1, 30) * 7.25, "h"), ColumnConverter()
    frame = pd.DataFrame({"took": map(write, took)})
    found = cells.dates(frame["took"], cells.infer(frame, "x")[0], "x") - np.datetime64(0, "s")
    assert list(found) == list(took)


@pytest.mark.parametrize(
    ("write", "doubt"),
    [
        ("{}. März 2024".format, "'1. März 2024' is no form of date"),
        ("2024-W{:02}".format, "'2024-W01' is no form of date"),
        (lambda n: f"{n}.5" + "*" * (n % 3 == 0), r"cells such as '3\.5\*' stand among"),
    ],
)
def test_a_doubtful_type_is_named_unless_it_is_given(write, doubt):
    frame = pd.DataFrame({"v": [write(n) for n in range(1, 31)] * 2})
    with pytest.warns(UserWarning, match=doubt):
        (column,) = RawTable.read(frame, "x", ColumnConverter()).typed("x", None)
    assert RawTable.read(frame, "x", ColumnConverter()).typed("x", {"v": column.type}) == (column,)


def test_two_currencies_are_refused_unless_the_type_is_given():
    table = RawTable.read(
        {"v": [f"{'$€'[n % 2]}{3 * n}" for n in range(30)]}, "x", ColumnConverter()
    )
    with pytest.raises(ValueError, match=r"amounts in \['\$', '€'\]"):
        table.typed("x", None)
    assert table.typed("x", {"v": "numerical"})[0].type == "numerical"
