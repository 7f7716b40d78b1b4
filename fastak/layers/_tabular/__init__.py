"""Layers for numbers, categories and dates."""
