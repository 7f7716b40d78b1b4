"""AutoKeras 1.0's import paths for the blocks."""

from fastak.hypermodel import base, block, head, hyperblock, node, preprocessor

__all__ = ["base", "block", "head", "hyperblock", "node", "preprocessor"]
