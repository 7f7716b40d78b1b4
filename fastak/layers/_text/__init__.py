"""Tokenisers and attention."""
