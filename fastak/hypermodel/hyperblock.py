from fastak.blocks import ImageBlock, StructuredDataBlock, TextBlock

__all__ = ["ImageBlock", "StructuredDataBlock", "TextBlock"]
