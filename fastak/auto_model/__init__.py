"""The estimator that every task is a preset of."""

from fastak.auto_model._estimator import AutoModel, GraphAutoModel

__all__ = ["AutoModel", "GraphAutoModel"]
