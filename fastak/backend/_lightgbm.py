"""Whether LightGBM can be used here. Its wheels link to an OpenMP library that they do not ship."""

from __future__ import annotations

import importlib

from fastak.backend import _machine


def lightgbm_problem() -> str | None:
    """Explain why LightGBM cannot be imported and how to fix that. Return None if it imports."""
    try:
        importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        cure = "brew install libomp" if _machine.system() == "macOS" else "apt install libgomp1"
        cure = cure if isinstance(error, OSError) else "pip install lightgbm"
        reason = str(error).partition("\n")[0][:200]
        return f"Boosted trees need LightGBM, which cannot be loaded ({reason}); `{cure}` mends it"
    return None
