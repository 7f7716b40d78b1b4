"""Heads: the blocks that meet the targets."""
