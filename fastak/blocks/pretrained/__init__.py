"""Pretrained models, and where their weights come from."""
