from fastak.blocks import ImageAugmentation, Normalization

__all__ = ["ImageAugmentation", "Normalization"]
