"""The trials as a table."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

import pandas as pd

from fastak._records import Trial

_FIXED = ("trial", "status", "score", "seconds", "epochs", "parameters")
_SHOWN_ROWS = 12


def leaderboard(rows: Sequence[Trial], objective: str) -> pd.DataFrame:
    names = dict.fromkeys(name for trial in rows for name in trial.values or ())
    columns = {name: f"hp/{name}" if name in (*_FIXED, "reason") else name for name in names}
    records = [
        (
            *(
                t.name,
                str(t.status),
                t.scores.get(objective, math.nan),
                t.seconds,
                t.epochs,
                t.parameters,
            ),
            *((t.values or {}).get(name) for name in columns),
            t.reason,
        )
        for t in rows
    ]
    return pd.DataFrame(records, columns=[*_FIXED, *columns.values(), "reason"])


def to_html(title: str, board: pd.DataFrame, objective: str) -> str:
    """The top rows, with only the hyperparameters in which they differ."""
    top = board.head(_SHOWN_ROWS)
    varied = [c for c in top.columns if c in _FIXED or top[c].nunique() > 1]
    formats = {"score": "{:.5g}", "seconds": "{:.1f}", "epochs": "{:.3g}", "parameters": "{:,}"}
    table = (
        top[varied]
        .rename(columns=lambda name: _shortest(name, varied))
        .to_html(
            index=False,
            na_rep="",
            float_format="{:g}".format,
            formatters={name: form.format for name, form in formats.items()},
        )
    )
    more = f", the best {len(top)} of {len(board)} rows" if len(board) > len(top) else ""
    heading = f"<p><b>{html.escape(title)}</b>: by val_{html.escape(objective)}{more}</p>"
    # A notebook would set whatever lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}</div>'


def _shortest(name: str, names: Sequence[str]) -> str:
    """As much of the end of a hyperparameter's path as tells it from the others."""
    parts = name.split("/")
    ends = ("/".join(parts[-count:]) for count in range(1, len(parts)))
    return next((e for e in ends if sum(f"/{n}".endswith(f"/{e}") for n in names) == 1), name)
