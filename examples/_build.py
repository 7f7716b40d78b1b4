"""Writes each notebook from the script of its name, which is its source.

With --execute it runs them instead, and leaves them with their outputs for the docs site.
"""

import re
import sys
import tempfile
from pathlib import Path

import jupytext
import nbclient
import nbformat

HERE = Path(__file__).resolve().parent
EXECUTED = HERE.parent / "build" / "notebooks"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def sources():
    return [path for path in sorted(HERE.glob("*.py")) if path.read_text().startswith("# %%")]


def notebook_text(source):
    notebook, setup = jupytext.read(source), jupytext.read(HERE / "_setup.py").cells[1:]
    title, first, *rest = notebook.cells
    first.source = re.sub("from _setup import .*\n", "", first.source)
    notebook.cells = [title, *setup, first, *rest]
    notebook.metadata = {"kernelspec": KERNEL}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {}
    return jupytext.writes(notebook, "ipynb") + "\n"


def execute(source):
    """Run the notebook of `source` in an empty folder, and keep it in `EXECUTED`."""
    notebook = nbformat.read(path := source.with_suffix(".ipynb"), 4)
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, timeout=1800)
    EXECUTED.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, EXECUTED / path.name)
    return notebook


if __name__ == "__main__":
    for source in sources():
        if sys.argv[1:] == ["--execute"]:
            execute(source)
        else:
            source.with_suffix(".ipynb").write_text(notebook_text(source))
