"""Ready-made estimators: `AutoModel` with its inputs and heads filled in."""

from fastak.tasks._image import ImageClassifier, ImageRegressor
from fastak.tasks._loading import load

__all__ = ["ImageClassifier", "ImageRegressor", "load"]
