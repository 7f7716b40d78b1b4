"""A trained model at work: predicting, and the saved file. Private."""

from fastak.serving._answers import Answers
from fastak.serving._assembly import Member, assemble
from fastak.serving._predictor import Predictor

__all__ = ["Answers", "Member", "Predictor", "assemble"]
