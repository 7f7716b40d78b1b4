"""Data on the device: resident or in chunks, and the features of frozen backbones."""
