"""The base classes of a graph, and what all blocks share."""
