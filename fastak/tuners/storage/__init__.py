"""The search folder, and its name."""
