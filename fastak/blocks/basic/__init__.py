"""Blocks for any tensor."""
