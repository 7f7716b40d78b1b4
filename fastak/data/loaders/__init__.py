"""Datasets, generators and class folders."""
