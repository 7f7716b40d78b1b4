from fastak.blocks import ImageInput, Input

__all__ = ["ImageInput", "Input"]
