from fastak.blocks import (
    ConvBlock,
    DenseBlock,
    Embedding,
    Flatten,
    Merge,
    ResNetBlock,
    RNNBlock,
    SpatialReduction,
    TemporalReduction,
    XceptionBlock,
)

EmbeddingBlock = Embedding

__all__ = [
    "ConvBlock",
    "DenseBlock",
    "Embedding",
    "EmbeddingBlock",
    "Flatten",
    "Merge",
    "RNNBlock",
    "ResNetBlock",
    "SpatialReduction",
    "TemporalReduction",
    "XceptionBlock",
]
