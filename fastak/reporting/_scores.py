"""Scores in words."""

from __future__ import annotations

from collections.abc import Mapping


def familiar(scores: Mapping[str, float], objective: str) -> str:
    """Format the objective, or in place of a loss the first metric, which people know better."""
    metrics = (name for name in scores if not name.endswith("loss"))
    name = next(metrics, objective) if objective.endswith("loss") else objective
    if name == "mean_squared_error" != objective:
        return f"RMSE {number(scores[name] ** 0.5)}"
    return f"{name} {number(scores[name])}"


def number(score: float) -> str:
    """Format a score to four digits, with the trailing zeros that keep lines aligned."""
    return f"{score:,.0f}" if 1e4 <= score < 1e9 else f"{score:#.4g}".removesuffix(".")
