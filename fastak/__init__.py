"""AutoKeras rebuilt for speed: `import fastak as ak`, call `fit`, get a good model in seconds."""

from fastak import _startup, hypermodel, layers, task  # noqa: F401 (_startup has to be first)
from fastak._version import __version__
from fastak.auto_model import AutoModel, GraphAutoModel
from fastak.backend import FallbackWarning
from fastak.backend import finish_starting as _finish_starting
from fastak.blocks import (
    Block,
    CategoricalToNumerical,
    ClassificationHead,
    ConvBlock,
    DenseBlock,
    EfficientNetBlock,
    Embedding,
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
    ResNetBlock,
    RNNBlock,
    SpatialReduction,
    StructuredDataBlock,
    StructuredDataInput,
    TemporalReduction,
    TextBlock,
    TextInput,
    TextToIntSequence,
    TextToNgramVector,
    TimeseriesBlock,
    TimeseriesInput,
    Transformer,
    XceptionBlock,
)
from fastak.data import (
    Episodes,
    image_dataset_from_directory,
    list_images,
    text_dataset_from_directory,
)
from fastak.layers import CastToFloat32, ExpandLastDim
from fastak.tasks import (
    ImageClassifier,
    ImageRegressor,
    StructuredDataClassifier,
    StructuredDataRegressor,
    TextClassifier,
    TextRegressor,
    TimeseriesForecaster,
    load,
)
from fastak.tuners import BayesianOptimization, Greedy, Hyperband, RandomSearch

from fastak import _old_pickles  # noqa: F401  # isort: skip (it adds to modules that are loaded)

_finish_starting()

# For `keras.models.load_model`. Importing fastak registers these, and all its other layers.
CUSTOM_OBJECTS = {"CastToFloat32": CastToFloat32, "ExpandLastDim": ExpandLastDim}
EmbeddingBlock = Embedding  # its name in AutoKeras 1.0

__all__ = [
    "CUSTOM_OBJECTS",
    "AutoModel",
    "BayesianOptimization",
    "Block",
    "CastToFloat32",
    "CategoricalToNumerical",
    "ClassificationHead",
    "ConvBlock",
    "DenseBlock",
    "EfficientNetBlock",
    "Embedding",
    "EmbeddingBlock",
    "Episodes",
    "ExpandLastDim",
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
    "ResNetBlock",
    "SpatialReduction",
    "StructuredDataBlock",
    "StructuredDataClassifier",
    "StructuredDataInput",
    "StructuredDataRegressor",
    "TemporalReduction",
    "TextBlock",
    "TextClassifier",
    "TextInput",
    "TextRegressor",
    "TextToIntSequence",
    "TextToNgramVector",
    "TimeseriesBlock",
    "TimeseriesForecaster",
    "TimeseriesInput",
    "Transformer",
    "XceptionBlock",
    "__version__",
    "hypermodel",
    "image_dataset_from_directory",
    "layers",
    "list_images",
    "load",
    "task",
    "text_dataset_from_directory",
]
