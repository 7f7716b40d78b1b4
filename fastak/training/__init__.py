"""The one trainer: trains a candidate, scores it, and recovers from device faults. Private."""

from fastak._records import Weights
from fastak.training._assembly import assemble
from fastak.training._messages import (
    CacheStatus,
    CandidateInfo,
    Progress,
    TrainRequest,
    TrainResult,
    key_of,
)
from fastak.training._problem import SearchProblem
from fastak.training._schedule import RUNGS, cohort_work
from fastak.training._trainer import Trainer
from fastak.training.device._feature_cache import rows_for
from fastak.training.metrics._scorer import AUTO, Scorer
