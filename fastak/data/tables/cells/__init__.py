"""Converts cells to typed columns."""
