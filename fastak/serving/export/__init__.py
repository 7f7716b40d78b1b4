"""Exports for other runtimes: SavedModel, ONNX and LiteRT."""
