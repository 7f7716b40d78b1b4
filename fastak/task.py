"""AutoKeras 1.0's import path for the tasks."""

from fastak.tasks import (
    ImageClassifier,
    ImageRegressor,
    StructuredDataClassifier,
    StructuredDataRegressor,
    TextClassifier,
    TextRegressor,
)

__all__ = [
    "ImageClassifier",
    "ImageRegressor",
    "StructuredDataClassifier",
    "StructuredDataRegressor",
    "TextClassifier",
    "TextRegressor",
]
