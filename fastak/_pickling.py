"""Pickles fastak's public classes by name, so that their modules are free to move.

Pickles refer to the function `new` by its path, so it has to stay in this module.
"""

import sys
from typing import Any


class PickledByName:
    """Instances of a class in `fastak.__all__` are pickled under its name, and others as usual."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = type(self).__name__
        if getattr(sys.modules["fastak"], name, None) is type(self):
            return new, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)


def new(name: str) -> Any:
    return object.__new__(getattr(sys.modules["fastak"], name))
