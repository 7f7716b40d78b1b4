from fastak.blocks import ImageInput, Input, StructuredDataInput, TextInput

__all__ = ["ImageInput", "Input", "StructuredDataInput", "TextInput"]
