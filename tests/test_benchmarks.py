"""That the benchmarks' machinery works. Their figures are no test's business."""

import importlib

import pytest

from tests.helpers import ROOT, real_data, run_python

PAGE = "before\n<!-- one -->\nold\n<!-- end -->\n<!-- two -->\nkept\n<!-- end -->\n"
SCRIPT = """
from _common import header, record, report
header("Title")
report("Quick", "1 s", "2 s", True)
report("  a detail", "hidden")
report("Slow", "3 s", "2 s", False)
record(data="Digits", who="fastak", seed=0, curve=[(1, 0.5), (2, 0.9)])
"""


def test_a_suite_rewrites_its_own_table_and_shows_a_miss(tmp_path, monkeypatch, capfd):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "benchmarks"))
    monkeypatch.delenv("KERAS_BACKEND", raising=False)  # which would be part of the command
    run = importlib.import_module("run")
    for name in ("docs", "benchmarks"):
        (tmp_path / name).mkdir()
    for name in ("docs/benchmarks.md", "benchmarks/README.md"):
        (tmp_path / name).write_text(PAGE.replace("old\n", "") if "README" in name else PAGE)
    (tmp_path / "benchmarks/good.py").write_text(SCRIPT)
    (tmp_path / "benchmarks/bad.py").write_text(SCRIPT + "raise SystemExit(1)")
    monkeypatch.setattr(run, "HERE", tmp_path / "benchmarks")
    monkeypatch.setattr(run, "SUITES", {"two": ["bad.py"], "one": ["good.py", run.DATA]})

    assert run.main([str(tmp_path)]) == "These did not finish: two"
    assert "Targets missed: Slow" in capfd.readouterr().out
    page = (tmp_path / "docs/benchmarks.md").read_text()
    assert (
        "| Quick | 1 s | 2 s |\n| Slow | 3 s | 2 s: **missed** |\n\n`python benchmarks/good" in page
    )
    assert [word in page for word in ("old", "hidden", "kept", "keras 3.")] == [0, 0, 1, 1]
    assert (tmp_path / "benchmarks/README.md").read_text() == page  # whose table was empty
    assert "hidden" in (tmp_path / "benchmarks/results/one.json").read_text()
    assert "Digits" in (tmp_path / "docs/accuracy.svg").read_text()


def test_every_suite_has_a_script_and_a_place_in_the_docs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    page = "".join((ROOT / path).read_text() for path in importlib.import_module("_pages").PAGES)
    for name, (script, *_) in importlib.import_module("run").SUITES.items():
        assert (ROOT / "benchmarks" / script).is_file()
        assert page.count(f"<!-- {name} -->\n") == 1


@pytest.mark.slow
@pytest.mark.nightly
def test_the_gpu_benchmark_runs_small_on_a_cpu_and_says_so():
    folder, parts = real_data("air_quality").parent, ("mnist", "lstm", "table", "calls", "outside")
    output = run_python(ROOT / "benchmarks/gpu.py", folder, "--small", "--parts", *parts)
    assert output.startswith("# No GPU")
    assert output.count("seconds: compiling") == 4
    assert "MISSED" not in output
