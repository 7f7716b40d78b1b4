import io
import re
import sys
import types

import keras
import pandas as pd
import pytest
from rich.console import Console

import fastak as ak
from fastak import reporting
from fastak._records import Trial
from fastak.reporting import _displays
from tests.helpers import BACKEND, QUICK, clusters, small

X, Y = clusters()


def test_a_log_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(_displays.Log, "interval", 0)
    small(verbose=True, max_trials=2, time_limit=1000).fit(X, Y, epochs=2)
    output = capsys.readouterr().out
    assert f"fastak on the CPU with {BACKEND}: 120 rows in 5 folds" in output
    assert re.search(
        r"trial 1, fold 3/5, epoch 1.0/2 \| best accuracy [\d.]+ \| \d+ s left", output
    )
    assert re.search(r"\ntrial 2 +val_loss [\d.]+ val_accuracy [\d.]+, 2 epochs", output)
    assert output.splitlines()[-1].startswith("Done in")
    assert not re.search("[\x1b\r]", output)


def test_a_terminal_gets_a_live_line_and_names_are_not_markup(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(
        _displays,
        "Console",
        lambda: Console(file=screen, force_terminal=True, force_interactive=True, width=200),
    )
    monkeypatch.setattr(_displays.Terminal, "interval", 0)
    monkeypatch.setattr("fastak.training._layout._MAX_EPOCHS", 1)  # progress comes once a call
    stdout = sys.stdout
    metric = keras.metrics.CategoricalAccuracy("[bold]")
    small(head=ak.ClassificationHead(metrics=[metric]), verbose=1).fit(X, Y, **QUICK)
    assert "trial 1, epoch 4.0/8" in screen.getvalue()
    assert "val_[bold]" in screen.getvalue()
    assert sys.stdout is stdout


def test_fits_that_overlap_share_a_terminal_with_a_row_each():
    screen, stdout = io.StringIO(), sys.stdout
    first, second = (
        _displays.Terminal(Console(file=screen, force_terminal=True, force_interactive=True))
        for _ in range(2)
    )

    def drawn(action, *arguments):
        start = screen.tell()
        action(*arguments)
        return re.findall("one|two", screen.getvalue()[start:])

    assert drawn(first.status, "one", 0.5) == ["one"]
    assert drawn(second.status, "two", 0.5) == ["one", "two"]
    assert drawn(first.close) == ["two"]
    second.close()
    assert sys.stdout is stdout


def test_a_notebook_gets_one_output_that_is_updated(monkeypatch):
    shown, updates = [], []

    def display(bundle, **options):
        shown.append(bundle)
        return types.SimpleNamespace(update=lambda bundle, raw: updates.append(bundle["text/html"]))

    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    monkeypatch.setattr(_displays, "Console", lambda: types.SimpleNamespace(is_jupyter=True))
    monkeypatch.setattr(_displays.Notebook, "interval", 0)
    metric = keras.metrics.CategoricalAccuracy("<b>")
    small(head=ak.ClassificationHead(metrics=[metric]), verbose=1).fit(X, Y, **QUICK)
    assert len(shown) == 1
    assert any("<progress" in update for update in updates)
    assert "val_&lt;b&gt;" in updates[-1]
    assert "<progress" not in updates[-1]


def test_the_leaderboard(classifier):
    board = classifier.leaderboard()
    assert list(board)[:6] == ["trial", "status", "score", "seconds", "epochs", "parameters"]
    assert list(board["trial"]) == ["1", "baseline"]
    assert list(board["score"]) == pytest.approx(
        [min(classifier.history["val_loss"]), 1.0986], abs=1e-4
    )
    assert "<td>baseline</td>" in classifier._repr_html_()
    assert ak.ImageClassifier()._repr_html_() is None


def test_plot_search(classifier):
    timeline, curves = classifier.plot_search().axes
    assert list(timeline.lines[0].get_ydata()) == [classifier.leaderboard()["score"][0]]
    assert [text.get_text() for text in timeline.texts] == ["1 cnn"]
    assert list(curves.lines[0].get_ydata()) == classifier.history["val_loss"]


def test_no_panel_is_empty_and_no_title_is_clipped():
    y = pd.Series(X[:, 0] * 1e7, name="a very long name of a target " * 4)
    model = ak.StructuredDataRegressor(models=["linear"], max_trials=2, seed=0, verbose=0)
    model.fit(X, y.to_frame().assign(other=X[:, 1]), validation_split=0.25)
    assert len(model.plot_search().axes) == 1  # linear models have no learning curves
    for figure in (model.plot_search(), model.plot_errors(), model.plot_explanation(X[:9])):
        figure.draw_without_rendering()
        for axes in figure.axes:
            title = axes.title.get_window_extent()
            assert all(figure.bbox.contains(*corner) for corner in title.corners())


def test_a_column_name_is_shown_and_never_obeyed(capsys):
    name = "\x1b[2J<i>$a$"
    frame = pd.DataFrame({"x": X[:, 0], name: 1})
    model = ak.StructuredDataClassifier(column_types={name: "ignore"}, max_trials=1, seed=0)
    model.fit(frame, Y, validation_split=0.25)
    assert r"ignoring \x1b[2J<i>$a$" in capsys.readouterr().out
    assert "&lt;i&gt;$a$" in model._repr_html_()
    assert "<i>" not in model._repr_html_()


def test_the_short_leaderboard_is_what_a_notebook_shows():
    scores = {"loss": 4e6, "mean_squared_error": 4e6}
    rows = [
        Trial("1", "completed", values={"a": 1}, family="trees", parameters=1000, scores=scores),
        Trial("baseline", "completed", scores=scores),
    ]
    columns = ["trial", "family", "status", "loss", "seconds", "parameters"]
    assert list(reporting.short_leaderboard(rows, "loss")) == columns
    page = reporting.to_html("", rows, "loss")
    assert re.findall("<th>(.*)</th>", page) == columns
    assert re.findall("<td>(.*)</td>", page)[:6] == [
        "1",
        "trees",
        "completed",
        "4e+06",
        "0.0",
        "1,000",
    ]
    assert "validation RMSE 2000" in page
