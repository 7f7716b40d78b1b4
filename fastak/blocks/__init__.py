"""Inputs, blocks and heads: search spaces that build Keras layers."""

from fastak.blocks._augmentation import ImageAugmentation
from fastak.blocks._block import Block, Node
from fastak.blocks._conv import ConvBlock
from fastak.blocks._dense import DenseBlock
from fastak.blocks._heads import ClassificationHead, Head, RegressionHead
from fastak.blocks._image import ImageBlock
from fastak.blocks._inputs import ImageInput, Input
from fastak.blocks._merge import Merge
from fastak.blocks._normalization import Normalization
from fastak.blocks._reductions import Flatten, SpatialReduction, TemporalReduction
from fastak.blocks._rnn import RNNBlock

__all__ = [
    "Block",
    "ClassificationHead",
    "ConvBlock",
    "DenseBlock",
    "Flatten",
    "Head",
    "ImageAugmentation",
    "ImageBlock",
    "ImageInput",
    "Input",
    "Merge",
    "Node",
    "Normalization",
    "RNNBlock",
    "RegressionHead",
    "SpatialReduction",
    "TemporalReduction",
]
