import csv
import inspect
import io

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak._flags import as_flags, plain_arguments
from fastak.cli import main
from tests.helpers import only_tensorflow, photo_folder, run_python

QUICK = ["--max-trials", "1", "--seed", "0"]
IDS = ["007", "=1+1", "-5", "@home", "a,b", "-x"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table as a German spreadsheet saves it, and a model of it."""
    root, rng = tmp_path_factory.mktemp("cli"), np.random.default_rng(0)
    table = pd.DataFrame({"id": np.resize(IDS, 60), "size": rng.normal(size=60).round(2)})
    table["kind"] = np.where(table["size"] + rng.normal(0, 0.2, 60) > 0, "=big", "klein ü")
    table.to_csv(root / "in.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    words = ["fit", root / "in.csv", "--target", "kind", "--output", root / "m", *QUICK]
    assert main([*map(str, words), "--column-types", '{"id": "ignore"}']) == 0
    return root


def test_predictions_keep_text_as_text(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert main(["predict", "m", "in.csv", "--output", "out.csv", "--proba", "--keep", "id"]) == 0
    header, *rows = csv.reader(io.StringIO((folder / "out.csv").read_text("utf-8")))
    assert header == ["id", "prediction", "p_=big", "p_klein ü"]
    assert [row[0] for row in rows[:6]] == ["007", "'=1+1", "-5", "'@home", "a,b", "'-x"]
    expected = ak.load("m").predict("in.csv")[:, 0]
    assert [row[1] for row in rows] == [label.replace("=", "'=") for label in expected]


@pytest.mark.parametrize("suffix", ["tsv", "parquet", "xlsx", "json", "jsonl"])
def test_the_suffix_names_the_format(folder, suffix, tmp_path):
    words = ["predict", folder / "m", folder / "in.csv", "--keep", "id", "--output"]
    path = tmp_path / f"out.{suffix}"
    assert main([*map(str, words), str(path)]) == 0
    found = {
        "tsv": lambda: pd.read_csv(path, sep="\t", dtype=str).replace("^'", "", regex=True),
        "parquet": lambda: pd.read_parquet(path),
        "xlsx": lambda: pd.read_excel(path, dtype=str),  # in which a formula would be blank
        "json": lambda: pd.read_json(path, dtype=False),
        "jsonl": lambda: pd.read_json(path, dtype=False, lines=True),
    }[suffix]()
    assert list(found["id"][:6]) == IDS
    assert list(found["prediction"]) == list(ak.load(folder / "m").predict(folder / "in.csv")[:, 0])


def test_evaluate_scores_each_group(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    words = ["evaluate", "m", "in.csv", "--target", "kind", "--metrics", "accuracy"]
    table = pd.read_csv("in.csv", sep=";", dtype=str)
    right = table["kind"] == ak.load("m").predict("in.csv")[:, 0]
    capsys.readouterr()
    assert main(words) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["accuracy"][0] == pytest.approx(
        right.mean()
    )
    assert main([*words, "--by", "id"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"id": str})
    expected = right.groupby(table["id"]).mean()
    assert list(found["id"].str.lstrip("'")) == list(expected.index)
    assert list(found["rows"]) == [10] * 6
    assert list(found["accuracy"]) == pytest.approx(list(expected))


def test_every_plain_argument_of_a_task_is_a_described_flag():
    tasks = ak.StructuredDataClassifier, ak.StructuredDataRegressor, ak.TimeseriesForecaster
    methods = [m for task in (*tasks, ak.ImageClassifier) for m in (task.__init__, task.fit)]
    names = {name for method in methods for name in inspect.signature(method).parameters}
    described = {name for name, found in plain_arguments().items() if found.description}
    assert names - described == {
        *("self", "x", "y", "validation_data", "callbacks", "distribution_strategy"),
        *("steps_per_epoch", "validation_steps", "squeeze"),
    }


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'Pass fill_gaps=0 or fill_gaps="unknown".',
            'Pass --fill-gaps 0 or --fill-gaps "unknown".',
        ),
        ("x has no column 'time_limit', nor 'x'.", "the data has no column 'time_limit', nor 'x'."),
        ('Pass read_options={"dayfirst": True}.', """Pass --read-options '{"dayfirst": True}'."""),
        ("1 failed; leaderboard() gives why", "1 failed; `fastak show` gives why"),
        ("The series' season needs time_column.", "The series' season needs --time-column."),
        ("Cannot read my/time_limit.csv or x.csv", "Cannot read my/time_limit.csv or x.csv"),
    ],
)
def test_a_message_names_flags_and_leaves_the_users_words(message, expected):
    assert as_flags(message) == expected


def test_show_gives_the_task_the_columns_and_the_leaderboard(folder, capsys):
    assert main(["show", str(folder / "m")]) == 0
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("StructuredDataClassifier", "numerical", "trees"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict m in.csv --output ./in.csv", "this command's input"),
        ("predict m in.csv --output m", "this command's input"),
        ("fit in.csv --target kind --output in.csv", "this command's input"),
        ("fit in.csv --target kind --output nowhere/m", "no folder nowhere"),
        ("fit in.csv --output new", "--target. The columns are ['id', 'size', 'kind']"),
        ("fit in.csv --target kinds --output new", "'kind'"),
        ("fit in.csv --target size --horizon 3 --output new", "needs --time-column"),
        ("fit in.csv --target size --horizon 3 --task regression --output new", "no meaning"),
        ("predict m", "Name the data"),
        ("predict m in.csv --keep di", "no column 'di'"),
        ("predict in.csv in.csv", "not a model saved by fastak"),
        ("show absent", "absent"),
        ("predict m in.csv --output out.pdf", "ends in '.pdf'"),
        ("predict m in.csv --by total", "makes none"),
        ("evaluate m in.csv", "--target"),
        ("export m new.keras", "and not .keras. To have this name all the same, pass --format."),
        ("update m in.csv", "Only a forecaster"),
        ("fit in.csv --target kind --quantiles 0.1 --output new", "--quantiles has no meaning"),
        ("fit in.csv --target kind --max-trials 0 --output new", "--max-trials must be"),
        ("fit in.csv --target size --time-column id --horizon 0 --output new", "--horizon must"),
    ],
)
def test_a_mistake_gets_one_message(words, message, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_numbers_are_regressed_and_a_horizon_makes_a_forecast(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2024-01-01", periods=70).repeat(2)
    table = pd.DataFrame({"date": days, "store": ["a", "b"] * 70})
    noise = np.random.default_rng(0).normal(0, 0.2, 140)
    table.assign(units=5 + 3 * days.day_of_week + np.arange(140) % 2 + noise).to_csv(
        "sales.csv", index=False
    )
    fit = ["fit", "sales.csv", "--target", "units", "--output", "m", *QUICK]
    assert main(fit) == 0
    assert "Task: regression ('units' has 140 distinct numbers" in capsys.readouterr().out
    roles = ["--time-column", "date", "--series-column", "store", "--horizon", "2"]
    assert main([*fit, *roles, "--quantiles", "0.1", "0.9", "--season", "7", "--no-ensemble"]) == 0
    assert "Task: forecasting" in capsys.readouterr().out
    assert main(["predict", "m"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(found["date"]) == ["2024-03-11", "2024-03-12"] * 2
    assert list(found["units"]) == pytest.approx([5, 8, 6, 9], abs=0.5)
    new = found[["date", "store", "units"]]
    new.to_csv("new.csv", index=False)
    assert main(["update", "m", "new.csv"]) == 0
    assert main(["predict", "m", "--by", "total", "--output", "total.csv"]) == 0
    total = pd.read_csv("total.csv", index_col="date")
    assert list(total) == ["units", "units_q0.1", "units_q0.9"]
    assert total["units"].to_dict() == pytest.approx({"2024-03-13": 23, "2024-03-14": 29}, abs=1)


@pytest.mark.slow
@only_tensorflow
def test_a_folder_of_photos_is_classified_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo_folder(tmp_path / "photos")
    assert main(["fit", "photos", "--output", "m", *QUICK]) == 0
    assert main(["predict", "m", "photos", "--output", "photos/out.csv"]) == 0
    found = pd.read_csv("photos/out.csv")
    assert list(found["prediction"]) == [file.split("/")[-2] for file in found["file"]]
    assert main(["predict", "m", "photos", "--output", found["file"][0]]) == 2
    assert main(["export", "m", "model.onnx"]) == 0
    assert (tmp_path / "model.onnx.json").is_file()


def test_help_does_not_import_keras(tmp_path):
    (tmp_path / "keras.py").write_text("raise SystemExit('imported')")
    assert "--horizon" in run_python("-m", "fastak", "fit", "--help", cwd=tmp_path)
    (script := tmp_path / "bin" / "fastak").parent.mkdir()
    script.write_text("import fastak.cli")
    script.with_name("keras.py").write_text("raise SystemExit('imported')")
    assert "predict" in run_python(script, "--help")
