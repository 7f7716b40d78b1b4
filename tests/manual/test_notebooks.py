"""The notebooks, in a real kernel and on a small budget."""

import importlib
import os
import re
import zipfile

import nbformat
import pytest

from examples import _build
from tests.helpers import ROOT, real_data

NOTEBOOKS = pytest.mark.parametrize("source", _build.sources(), ids=lambda path: path.stem)


@NOTEBOOKS
def test_it_is_what_its_source_gives(source):
    written = nbformat.read(source.with_suffix(".ipynb"), 4)
    assert written == nbformat.reads(_build.notebook_text(source), 4), "run `make notebooks`"


@NOTEBOOKS
def test_it_runs_quietly_and_ends_with_a_picture(source, monkeypatch):
    if "FASTAK_DATA" in os.environ:  # without it, the notebook downloads its data
        for name in re.findall(r'fetch\("(.+?)"', source.read_text()):
            real_data(name)
    monkeypatch.setenv("FASTAK_SCALE", "0.1")
    monkeypatch.delenv("MPLBACKEND")
    notebook = _build.execute(source)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "image/png" in notebook.cells[-1].outputs[-1].data
    assert sum("image/png" in out.get("data", ()) for out in notebook.cells[-1].outputs) == 1
    printed = "".join(output.get("text", "") for output in outputs)
    assert re.search(r"fastak [\d.]+, tensorflow, [cg]pu:0", printed)
    assert not re.search("(?i)retracing|deprecat|FutureWarning|IProgress", printed)


def test_without_fastak_data_a_file_comes_out_of_its_makers_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "air+quality.zip", "w") as archive:
        archive.writestr("inner/rows.csv", "a,b")
    monkeypatch.delenv("FASTAK_DATA", raising=False)
    monkeypatch.setattr("keras.src.backend.config.keras_home", lambda: str(tmp_path / "keras"))
    monkeypatch.syspath_prepend(ROOT / "examples")
    fetch, url = importlib.import_module("_setup").fetch, f"file://{tmp_path}/air+quality.zip"
    assert fetch("absent", url, "inner/rows.csv").read_text() == "a,b"
    (tmp_path / "plain.csv").write_text("c,d")
    assert fetch("absent", f"file://{tmp_path}/plain.csv").read_text() == "c,d"
