import csv
import io

import numpy as np
import pandas as pd
import pytest

import fastak as ak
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
    assert main([*fit, "--time-column", "date", "--series-column", "store", "--horizon", "2"]) == 0
    assert "Task: forecasting" in capsys.readouterr().out
    assert main(["predict", "m"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(found["date"]) == ["2024-03-11", "2024-03-12"] * 2
    assert list(found["units"]) == pytest.approx([5, 8, 6, 9], abs=0.5)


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
