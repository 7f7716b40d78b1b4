"""Layers that are fitted to the targets without gradients."""
