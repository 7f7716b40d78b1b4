"""Inputs, blocks and heads: search spaces that build Keras layers."""

from fastak.blocks._augmentation import ImageAugmentation
from fastak.blocks._backbones import EfficientNetBlock, ResNetBlock, XceptionBlock
from fastak.blocks._block import Block, Node
from fastak.blocks._conv import ConvBlock
from fastak.blocks._dense import DenseBlock
from fastak.blocks._heads import ClassificationHead, Head, RegressionHead
from fastak.blocks._image import ImageBlock
from fastak.blocks._inputs import ImageInput, Input, StructuredDataInput, TextInput
from fastak.blocks._merge import Merge
from fastak.blocks._normalization import Normalization
from fastak.blocks._reductions import Flatten, SpatialReduction, TemporalReduction
from fastak.blocks._rnn import RNNBlock
from fastak.blocks._series import TimeseriesBlock, TimeseriesInput
from fastak.blocks._table import CategoricalToNumerical, StructuredDataBlock
from fastak.blocks._text import TextBlock
from fastak.blocks._tokens import Embedding, TextToIntSequence, TextToNgramVector
from fastak.blocks._transformer import Transformer

__all__ = [
    "Block",
    "CategoricalToNumerical",
    "ClassificationHead",
    "ConvBlock",
    "DenseBlock",
    "EfficientNetBlock",
    "Embedding",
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
    "ResNetBlock",
    "SpatialReduction",
    "StructuredDataBlock",
    "StructuredDataInput",
    "TemporalReduction",
    "TextBlock",
    "TextInput",
    "TextToIntSequence",
    "TextToNgramVector",
    "TimeseriesBlock",
    "TimeseriesInput",
    "Transformer",
    "XceptionBlock",
]
