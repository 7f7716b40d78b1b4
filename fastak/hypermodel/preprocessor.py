from fastak.blocks import (
    CategoricalToNumerical,
    ImageAugmentation,
    Normalization,
    TextToIntSequence,
    TextToNgramVector,
)

__all__ = [
    "CategoricalToNumerical",
    "ImageAugmentation",
    "Normalization",
    "TextToIntSequence",
    "TextToNgramVector",
]
