"""Reads a file or an array into a DataFrame of cells."""
