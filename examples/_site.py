"""An MkDocs hook that gives the site a page for each executed notebook, with its outputs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.stem for path in HERE.glob("*.ipynb"))


def on_config(config: Any) -> None:
    config.nav.insert(-1, {"Notebooks": [f"notebooks/{name}.md" for name in NAMES]})


def on_files(files: Files, config: Any) -> None:
    for name in NAMES:
        executed = HERE.parent / "build" / "notebooks" / f"{name}.ipynb"
        page, found = MarkdownExporter().from_filename(str(executed), {"unique_key": name})
        for path, content in {f"{name}.md": page, **found["outputs"]}.items():
            files.append(File.generated(config, f"notebooks/{path}", content=content))
