"""Image layers for any Keras model. All draw per image, and compile under XLA."""

from fastak.layers._augment import Augment
from fastak.layers._random import (
    RandomContrast,
    RandomCrop,
    RandomFlip,
    RandomRotation,
    RandomTranslation,
    RandomZoom,
)
from fastak.layers._resizing import Resizing

__all__ = [
    "Augment",
    "RandomContrast",
    "RandomCrop",
    "RandomFlip",
    "RandomRotation",
    "RandomTranslation",
    "RandomZoom",
    "Resizing",
]
