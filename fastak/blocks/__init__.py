"""Inputs, blocks and heads: search spaces that build Keras layers.

`__all__` lists the public classes, whose names appear in saved files. The other names are for
fastak's other packages.
"""

from fastak.blocks.basic._conv import ConvBlock
from fastak.blocks.basic._dense import DenseBlock
from fastak.blocks.basic._input import Input
from fastak.blocks.basic._merge import Merge
from fastak.blocks.basic._normalization import Normalization
from fastak.blocks.basic._reductions import Flatten, SpatialReduction, TemporalReduction
from fastak.blocks.basic._rnn import RNNBlock
from fastak.blocks.core._block import Block, GraphError, Node
from fastak.blocks.core._dependencies import Dependency, Unavailable
from fastak.blocks.core._flops import training_flops
from fastak.blocks.core._frozen import FrozenBackbone
from fastak.blocks.core._helpers import lr_multiplier
from fastak.blocks.core._numbers import EPOCH, TracedNumbers
from fastak.blocks.core._presets import (
    FAMILY,
    FEW_ROWS,
    PORTFOLIO,
    REGULARISERS,
    SIZES,
    SMALLEST,
    VARIANTS,
)
from fastak.blocks.graph._graph import (
    BASELINE,
    Candidate,
    Graph,
    fixed_hyperparameters,
    input_names,
)
from fastak.blocks.graph._muon import ConvolutionMuon
from fastak.blocks.graph._recipe import TRACED_HYPERPARAMETERS, Recipe
from fastak.blocks.graph._topology import sort_graph
from fastak.blocks.heads import _losses as losses
from fastak.blocks.heads._base import Head
from fastak.blocks.heads._classification import ClassificationHead
from fastak.blocks.heads._regression import RegressionHead
from fastak.blocks.image._augmentation import ImageAugmentation
from fastak.blocks.image._backbones import EfficientNetBlock, ResNetBlock, XceptionBlock
from fastak.blocks.image._block import ImageBlock
from fastak.blocks.image._input import ImageInput
from fastak.blocks.pretrained._families import FROZEN, TUNED, check_pretrained
from fastak.blocks.series._block import TimeseriesBlock
from fastak.blocks.series._forecast import LAST_YEAR
from fastak.blocks.series._forecast_head import ForecastHead
from fastak.blocks.series._input import TimeseriesInput
from fastak.blocks.series._tensors import HistoryInput
from fastak.blocks.series._totals import added_up
from fastak.blocks.tabular._block import CategoricalToNumerical, StructuredDataBlock
from fastak.blocks.tabular._input import StructuredDataInput
from fastak.blocks.tabular._monotone import MonotoneBlock
from fastak.blocks.text._block import TextBlock
from fastak.blocks.text._input import TextInput
from fastak.blocks.text._tensors import MAX_NETWORK_WORDS
from fastak.blocks.text._tokens import Embedding, TextToIntSequence, TextToNgramVector
from fastak.blocks.text._transformer import Transformer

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
