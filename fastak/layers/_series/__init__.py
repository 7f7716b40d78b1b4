"""Layers for windows of time series."""
