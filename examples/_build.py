"""Writes each notebook from the script of its name, which is its source."""

import re
from pathlib import Path

import jupytext

HERE = Path(__file__).resolve().parent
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


if __name__ == "__main__":
    for source in sources():
        source.with_suffix(".ipynb").write_text(notebook_text(source))
