"""Image layers for any Keras model. All draw random numbers per image, and compile under XLA.

Only the names in `__all__` are public. The others are imported for fastak's own packages, and so
that every layer is registered before a model is loaded.
"""

from fastak.layers._base import INT, Layer, register
from fastak.layers._estimators._autoregression import Autoregression
from fastak.layers._estimators._bands import Bands
from fastak.layers._estimators._base import EstimatorLayer, FitData
from fastak.layers._estimators._extrapolation import Naive
from fastak.layers._estimators._forest import Forest
from fastak.layers._estimators._kernel import Kernel
from fastak.layers._estimators._lightgbm import useful_threads
from fastak.layers._estimators._linear import Linear
from fastak.layers._estimators._step_forest import StepForest
from fastak.layers._functional import seeded, single
from fastak.layers._image._augment import Augment, RandomImageLayer
from fastak.layers._image._mirroring import AddMirrors, MirrorMean
from fastak.layers._image._random import (
    RandomContrast,
    RandomCrop,
    RandomFlip,
    RandomRotation,
    RandomTranslation,
    RandomZoom,
)
from fastak.layers._image._resizing import Resizing
from fastak.layers._image._transformer import VisionTransformer
from fastak.layers._image._whitening import WhitenedConv2D
from fastak.layers._masking import (
    MaskedBidirectional,
    MaskedGRU,
    MaskedLSTM,
    MaskedPooling,
    Pack,
    Unpack,
    ZeroPadding,
)
from fastak.layers._outputs import (
    MIN_PROBABILITY,
    Constant,
    MemberMean,
    Probabilities,
    Quantiles,
    Unscale,
    WeightedMean,
)
from fastak.layers._preprocessing import (
    CastToFloat32,
    ExpandLastDim,
    Standardize,
    ToColour,
    moments,
)
from fastak.layers._series._calibration import (
    MAX_COUNT_MEAN,
    CalibratedBands,
    Floor,
    PeakBands,
    YoungBands,
    peak_spread,
)
from fastak.layers._series._chronos import Chronos
from fastak.layers._series._dates import LastYear, WithDates, WithoutDates
from fastak.layers._series._lags import LagFeatures
from fastak.layers._series._scaling import (
    Adjust,
    Cycles,
    OneHot,
    Restore,
    Root,
    SinceLaunch,
    WindowScale,
)
from fastak.layers._series._statistical import Statistical
from fastak.layers._series._targets import unpack_targets
from fastak.layers._series._windows import are_flat
from fastak.layers._tabular._columns import (
    CALENDAR,
    Bins,
    Calendar,
    GapFlags,
    Recentre,
    RobustScale,
)
from fastak.layers._tabular._embeddings import (
    ColumnEmbedding,
    LearnedScale,
    Members,
    PeriodicEmbedding,
)
from fastak.layers._tabular._groups import GroupMeans
from fastak.layers._tabular._lookup import CATEGORY_BYTES, HashBytes, Lookup, TokenLookup, hashes_of
from fastak.layers._tabular._pairs import ColumnPairs
from fastak.layers._tabular._string_inputs import (
    ISO_DATE,
    NOT_ISO_DATE,
    CellModel,
    IsoDates,
    Narrow,
    StringBytes,
    from_iso_bytes,
)
from fastak.layers._text._attention import Positions, Residual, SelfAttention
from fastak.layers._text._encoder import TextEncoder
from fastak.layers._text._subwords import PADDING, Unigram, WordPiece
from fastak.layers._text._tokens import LONERS, SPACES, Characters, NGrams, TfIdf, Words
from fastak.layers._traced import TracedAugment, TracedDropout, TracedProbabilities
from fastak.layers._transformer import PretrainedTransformer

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


def __dir__() -> list[str]:
    return __all__
