"""Specs: what was inferred about each input and target, and how to encode more of it."""
