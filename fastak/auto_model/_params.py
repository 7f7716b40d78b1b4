"""Constructor arguments, kept as scikit-learn expects."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, Self

from fastak import _checks
from fastak._pickling import PickledByName
from fastak._provenance import is_fastak


class Unset(str):
    """A default string that can be told from an equal one given by the user, even after `clone`."""


class Params(PickledByName):
    """Keeps each argument as an attribute of its name, except that `tuner` is the live tuner."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. None has nested parameters, so `deep` is ignored."""
        return {name: getattr(self, _attribute(name)) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change arguments for the next `fit`. `threshold`, `squeeze` and `verbose` apply now."""
        known = self._defaults()
        for name in params:
            if name not in known:
                hint = _checks.suggestion(name, known)
                raise ValueError(f"{type(self).__name__} has no argument {name!r}. {hint}")
        self._keep(params)
        return self

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy that shares the arguments, which `fit` never changes.

        Copying the arguments would separate a graph from its inputs.
        """
        twin = self.__copy__()
        for learned in ("_state", "_tuner"):
            vars(twin).pop(learned, None)
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name]) and name not in ("inputs", "outputs")
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _keep(self, arguments: Mapping[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, _attribute(name), value)

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        """Return the defaults of fastak's nearest constructor, which a subclass may hide."""
        ours = next(filter(is_fastak, cls.__mro__))
        return {name: p.default for name, p in inspect.signature(ours).parameters.items()}


def _attribute(name: str) -> str:
    return "_tuner_argument" if name == "tuner" else name
