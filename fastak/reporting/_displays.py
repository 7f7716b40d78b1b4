"""Places to show progress: lines that stay, and a status that is replaced."""

from __future__ import annotations

import html
import re
import sys
import threading
import time
import weakref
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text


class Log:
    """Plain lines, for a file or a pipe."""

    interval = 15.0  # seconds between two statuses

    def __init__(self) -> None:
        self._shown = time.monotonic()

    def is_due(self) -> bool:
        due = time.monotonic() - self._shown >= self.interval
        if due:
            self._shown = time.monotonic()
        return due

    def line(self, text: str) -> None:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = inert(text).encode(encoding, "backslashreplace").decode(encoding)
        print(f"{text}\n", end="", flush=True)  # one write, so that threads cannot interleave

    def status(self, text: str, fraction: float) -> None:
        self.line(f"  ... {text}")

    def close(self) -> None:
        pass


class _Screen:
    """The live rows of one terminal. Several fits share it, or they would overwrite each other."""

    def __init__(self, console: Console) -> None:
        self.live = Live(console=console, auto_refresh=False, transient=True)
        self.rows: dict[Terminal, tuple[ProgressBar, Text]] = {}

    def refresh(self) -> None:
        if not self.rows:
            self.live.stop()
            return
        grid = Table.grid(padding=(0, 1))
        for row in self.rows.values():
            grid.add_row(*row)
        self.live.start()
        self.live.update(grid, refresh=True)


_screens: weakref.WeakValueDictionary[int, _Screen] = weakref.WeakValueDictionary()  # by file


class Terminal(Log):
    interval = 0.2
    _lock = threading.RLock()

    def __init__(self, console: Console) -> None:
        super().__init__()
        with self._lock:
            self._screen = _screens.setdefault(id(console.file), _Screen(console))

    def line(self, text: str) -> None:
        with self._lock:  # as Text, brackets are not read as markup
            self._screen.live.console.print(Text(inert(text)))

    def status(self, text: str, fraction: float) -> None:
        with self._lock:
            self._screen.rows[self] = ProgressBar(1.0, fraction, width=20), Text(text, no_wrap=True)
            self._screen.refresh()

    def close(self) -> None:
        with self._lock:
            if self._screen.rows.pop(self, None):
                self._screen.refresh()


class Notebook(Log):
    """One output that is updated in place. rich's own live display would need ipywidgets."""

    interval = 0.5

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._handle: Any = None

    def line(self, text: str) -> None:
        self._lines.append(text)
        self._show("")

    def status(self, text: str, fraction: float) -> None:
        self._show(f'<progress value="{fraction:.3f}"></progress> {html.escape(text)}')

    def close(self) -> None:
        if self._handle is not None:
            self._show("")

    def _show(self, status: str) -> None:
        from IPython.display import display

        text = "\n".join(self._lines)
        bundle = {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>{status}"}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


def inert(text: str) -> str:
    """Escape control characters, which a column's name may hold and a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def display_for(verbose: Any) -> Log | None:
    """Return the display that suits `verbose` and the output. As in Keras, 2 means plain lines."""
    if verbose not in (0, 1, 2, "auto"):
        raise ValueError(f"verbose must be 0, 1, 2, False or True, but is {verbose!r}.")
    if verbose in (0, 2):
        return Log() if verbose else None
    console = Console()
    if console.is_jupyter:
        return Notebook()
    return Terminal(console) if console.is_interactive else Log()
