"""The one trainer: runs a job, scores it, and recovers from device faults. Private."""

from fastak.training._jobs import Description, Job, Progress, Readiness, Result, Weights
from fastak.training._scoring import Scorer
from fastak.training._trainer import Trainer
from fastak.training._weights import set_weights

__all__ = [
    "Description",
    "Job",
    "Progress",
    "Readiness",
    "Result",
    "Scorer",
    "Trainer",
    "Weights",
    "set_weights",
]
