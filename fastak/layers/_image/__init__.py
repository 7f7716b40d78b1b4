"""Augmentation, resizing and whitening."""
