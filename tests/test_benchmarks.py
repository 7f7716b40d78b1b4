"""Checks that the benchmarks can be run. They run as commands, and no figure is judged."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, real_data

SCRIPTS = sorted(f"{p.parent.name}.{p.stem}" for p in ROOT.glob("benchmarks/*/[a-z]*.py"))
PAGE = "<!-- a.good -->\nold\n<!-- end -->\n<!-- a.bad -->\nkept\n<!-- end -->\n"
SCRIPT = """
from benchmarks._common import header, record, report, run_script

def main(folder):
    header("Title")
    report("Quick", "1 s", "2 s", True, peer="5 s")
    report("  a detail", "hidden")
    report("Slow", "3 s", "2 s", False)
    record(data="Digits", who="fastak", seed=0, curve=[(1, 0.5), (2, 0.9)])
    assert "good" in __file__.rpartition("/")[2]

run_script(main)
"""


def run(name, *words, root=ROOT):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, words)]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_a_miss_is_in_the_exit_status_and_its_figure_in_the_table(tmp_path):
    for folder in ("benchmarks/a", "docs", "fastak"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("benchmarks/run.py", "benchmarks/_common.py", "fastak/_version.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    (page := tmp_path / "docs/benchmarks.md").write_text(PAGE)
    for name in ("good", "bad"):
        (tmp_path / f"benchmarks/a/{name}.py").write_text(SCRIPT)

    done = run("run", tmp_path, root=tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith("a.good missed a target; a.bad failed\n")
    assert "| Quick | 1 s | 5 s |\n| Slow | 3 s ||\n" in page.read_text()
    assert [word in page.read_text() for word in ("old", "hidden", "2 s", "kept")] == [0, 0, 0, 1]
    assert "Digits" in (tmp_path / "docs/accuracy.svg").read_text()


def test_the_index_lists_every_script_and_every_table_has_one():
    index, page = ((ROOT / p).read_text() for p in ("benchmarks/README.md", "docs/benchmarks.md"))
    assert sorted(re.findall(r"^\| `(\w+\.\w+)`", index, re.MULTILINE)) == SCRIPTS
    assert set(re.findall(r"<!-- (\w+\.\w+) -->", page)) <= set(SCRIPTS)


@pytest.mark.slow
@pytest.mark.nightly
@pytest.mark.parametrize("name", SCRIPTS)
def test_each_script_says_how_to_call_it(name):
    assert f"Usage: python -m benchmarks.{name} " in run(name, "--help").stdout


@pytest.mark.slow
@pytest.mark.nightly
def test_the_gpu_benchmark_runs_small_on_a_cpu_and_says_so():
    folder, parts = real_data("air_quality").parent, ("mnist", "lstm", "table", "calls", "outside")
    done = run("speed.gpu", folder, "--small", "--parts", *parts)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("# No GPU")
    assert done.stdout.count("seconds: compiling") == 4
