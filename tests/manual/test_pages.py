import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastak as ak
from tests import namespace
from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_its_samples_run(page, tmp_path):
    on_ray = re.search(r"\(.*parallel_trials=\d", page.read_text())
    if on_ray and namespace.why_not():
        pytest.skip(namespace.why_not())
    command = [sys.executable, Path(__file__).with_name("run_page.py"), page]
    done = subprocess.run(
        [*(namespace.PREFIX if on_ray else ()), *command],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "RAY_ADDRESS": "local"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert f"Ran {page.read_text().count('```python')} sample(s)" in done.stdout


def test_the_reference_lists_every_public_class_and_function():
    listed = re.findall(r"^::: fastak\.(.+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    public = {name for name in ak.__all__ if getattr(getattr(ak, name), "__name__", "") == name}
    assert set(listed) == public | {f"layers.{name}" for name in ak.layers.__all__}


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_outside_the_site_lead_somewhere(name):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / name).read_text())
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []
