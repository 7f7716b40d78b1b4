from fastak.blocks import Block, Head, Node

__all__ = ["Block", "Head", "Node"]
