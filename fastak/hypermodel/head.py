from fastak.blocks import ClassificationHead, RegressionHead

__all__ = ["ClassificationHead", "RegressionHead"]
