from fastak.blocks import ImageBlock

__all__ = ["ImageBlock"]
