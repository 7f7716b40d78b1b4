"""Convolution and pooling without cuDNN, and switching a model to them."""
