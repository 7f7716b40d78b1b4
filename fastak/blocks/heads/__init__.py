"""Heads: the last blocks of a graph, which predict the targets."""
