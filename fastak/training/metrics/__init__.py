"""Scores, computed from predictions."""
