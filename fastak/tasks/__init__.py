"""Ready-made estimators: `AutoModel` with its inputs and heads filled in."""

from fastak.tasks._forecaster import TimeseriesForecaster
from fastak.tasks._image import ImageClassifier, ImageRegressor
from fastak.tasks._loading import load
from fastak.tasks._table import StructuredDataClassifier, StructuredDataRegressor
from fastak.tasks._task import Regressor
from fastak.tasks._text import TextClassifier, TextRegressor

__all__ = [
    "ImageClassifier",
    "ImageRegressor",
    "StructuredDataClassifier",
    "StructuredDataRegressor",
    "TextClassifier",
    "TextRegressor",
    "TimeseriesForecaster",
    "load",
]
