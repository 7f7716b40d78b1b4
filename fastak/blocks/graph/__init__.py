"""From connected blocks to whole models."""
