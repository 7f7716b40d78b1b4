"""The one trainer: runs a job, scores it, and recovers from device faults. Private."""

from fastak._records import Weights
from fastak.training._assembly import assemble
from fastak.training._messages import (
    CacheStatus,
    CandidateInfo,
    Progress,
    TrainRequest,
    TrainResult,
)
from fastak.training._trainer import Trainer
from fastak.training.metrics._scorer import Scorer
