from fastak.blocks import (
    ConvBlock,
    DenseBlock,
    Flatten,
    Merge,
    RNNBlock,
    SpatialReduction,
    TemporalReduction,
)

__all__ = [
    "ConvBlock",
    "DenseBlock",
    "Flatten",
    "Merge",
    "RNNBlock",
    "SpatialReduction",
    "TemporalReduction",
]
