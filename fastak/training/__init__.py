"""The one trainer: runs a job, scores it, and recovers from device faults. Private."""

from fastak.training._jobs import Description, Job, Progress, Readiness, Result, Weights
from fastak.training._scoring import Scorer
from fastak.training._trainer import Trainer

__all__ = [
    "Description",
    "Job",
    "Progress",
    "Readiness",
    "Result",
    "Scorer",
    "Trainer",
    "Weights",
]
