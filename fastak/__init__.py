"""AutoKeras rebuilt for speed: `import fastak as ak`, call `fit`, get a good model in seconds."""

from fastak import hypermodel, layers
from fastak._version import __version__
from fastak.auto_model import AutoModel, GraphAutoModel
from fastak.backend import FallbackWarning
from fastak.blocks import (
    Block,
    ClassificationHead,
    ConvBlock,
    DenseBlock,
    Flatten,
    Head,
    ImageAugmentation,
    ImageBlock,
    ImageInput,
    Input,
    Merge,
    Node,
    Normalization,
    RegressionHead,
    RNNBlock,
    SpatialReduction,
    TemporalReduction,
)
from fastak.tasks import ImageClassifier, ImageRegressor, load
from fastak.tuners import BayesianOptimization, Greedy, Hyperband, RandomSearch

__all__ = [
    "AutoModel",
    "BayesianOptimization",
    "Block",
    "ClassificationHead",
    "ConvBlock",
    "DenseBlock",
    "FallbackWarning",
    "Flatten",
    "GraphAutoModel",
    "Greedy",
    "Head",
    "Hyperband",
    "ImageAugmentation",
    "ImageBlock",
    "ImageClassifier",
    "ImageInput",
    "ImageRegressor",
    "Input",
    "Merge",
    "Node",
    "Normalization",
    "RNNBlock",
    "RandomSearch",
    "RegressionHead",
    "SpatialReduction",
    "TemporalReduction",
    "__version__",
    "hypermodel",
    "layers",
    "load",
]
