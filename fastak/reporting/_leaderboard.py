"""The trials as a table."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

import pandas as pd

from fastak._records import BLEND, Trial
from fastak.reporting._scores import familiar

_FIXED = ("trial", "status", "score", "seconds", "epochs", "parameters")
_SHOWN_ROWS = 12


def leaderboard(rows: Sequence[Trial], objective: str) -> pd.DataFrame:
    names = dict.fromkeys(name for trial in rows for name in trial.values or ())
    columns = {name: f"hp/{name}" if name in (*_FIXED, "reason") else name for name in names}
    records = [
        (
            *(t.name, str(t.status), t.scores.get(objective, math.nan)),
            *(t.seconds, t.epochs, t.parameters),
            *((t.values or {}).get(name) for name in columns),
            t.reason,
        )
        for t in rows
    ]
    return pd.DataFrame(records, columns=[*_FIXED, *columns.values(), "reason"])


def short_leaderboard(rows: Sequence[Trial], objective: str) -> pd.DataFrame:
    records = [
        (t.name, _family(t), str(t.status), t.scores.get(objective), t.seconds, t.parameters)
        for t in rows
    ]
    columns = ["trial", "family", "status", objective, "seconds", "parameters"]
    return pd.DataFrame(records, columns=columns)


def to_html(title: str, rows: Sequence[Trial], objective: str) -> str:
    """Render the delivered model's score and the top of the short leaderboard as HTML."""
    top = short_leaderboard(rows[:_SHOWN_ROWS], objective)
    formats = {objective: "{:.5g}", "seconds": "{:.1f}", "parameters": "{:,}"}
    formatters = {name: form.format for name, form in formats.items()}
    table = top.to_html(index=False, na_rep="", formatters=formatters)
    more = f"; the best {len(top)} of {len(rows)} rows" if len(rows) > len(top) else ""
    score = html.escape(familiar(rows[0].scores, objective))
    heading = f"<p><b>{html.escape(title)}</b>: validation {score}{more}</p>"
    # A notebook would set whatever lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}</div>'


def _family(trial: Trial) -> str:
    if trial.values is None:
        return BLEND if trial.name == BLEND else "baseline"
    return trial.family or "network"
