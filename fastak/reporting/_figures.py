"""Makes figures. matplotlib is optional, and imported only here."""

from __future__ import annotations

import io
from typing import Any

import numpy as np


def new_figure(width: float, height: float) -> Any:
    """Create a pyplot figure that a notebook shows once, even if it is a cell's last value."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from None

    def show() -> None:
        from IPython.display import Image, display

        figure.savefig(file := io.BytesIO(), format="png")
        pyplot.close(figure)  # or the end of the cell would show it again
        display(Image(file.getvalue()))

    figure = pyplot.figure(figsize=(width, height), layout="constrained")
    if "inline" in pyplot.get_backend():
        figure._ipython_display_ = show
    return figure


def shortened(label: Any, characters: int = 18) -> str:
    text = f"{label:.4g}" if isinstance(label, float | np.floating) else str(label)
    return text if len(text) <= characters else f"{text[: characters - 1]}…"
