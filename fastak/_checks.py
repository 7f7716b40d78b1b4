"""Argument checks whose errors name the argument, the rule and the value received."""

from __future__ import annotations

import contextlib
import difflib
import functools
import inspect
import math
import numbers
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import pandas as pd

from fastak import _keywords

_Function = TypeVar("_Function", bound=Callable[..., Any])
_KERAS_HELPERS = ("get", "serialize", "deserialize")
_PACKAGE = os.path.dirname(__file__) + os.sep


def suggestion(name: object, known: Iterable[str], unlisted: Iterable[str] = ()) -> str:
    """Return a sentence that offers the nearest name, or lists the `known` ones if none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), [*names, *unlisted], n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {names}."


def strict(function: _Function) -> _Function:
    """Make an unknown keyword an error that suggests the nearest argument or explains why not."""
    known = list((signature := inspect.signature(function)).parameters)
    inherited = _keywords.inherited(function.__name__, known)

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        owner = function.__name__
        if args and known[0] == "self":  # the user's class, and not the one that defines the method
            owner = f"{type(args[0]).__name__}.{owner}".removesuffix(".__init__")
        for name in [name for name in kwargs if name not in known]:
            value = kwargs.pop(name)
            if (now := _keywords.RENAMED.get(name)) in known:
                if now in kwargs:
                    raise TypeError(f"{name} is the old name of {now}. Give {owner} one of them.")
                kwargs[str(now)] = value
            elif name in inherited:
                harmless, reason = inherited[name]
                if not any(type(value) is type(same) and value == same for same in harmless):
                    raise TypeError(f"{owner} does not take {name}={value!r:.60}. {reason}")
            else:
                hint = suggestion(name, (other for other in known if other != "self"))
                raise TypeError(f"{owner} has no argument {name!r}. {hint}")
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{owner}: {error}.") from None
        return function(*args, **kwargs)

    return cast(_Function, checked)


def function_names(module: Any) -> list[str]:
    """List the losses or metrics in a Keras module that a string can name."""
    return [n for n in dir(module) if n.islower() and n[0] != "_" and n not in _KERAS_HELPERS]


def one_of(name: str, value: object, options: Iterable[str]) -> None:
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={value!r} is not an option. {suggestion(value, options)}")


def levels(name: str, given: Any) -> list[float]:
    """Check None, one quantile level or several, and return the levels as a sorted list."""
    listed = [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]
    for level in listed:
        between(f"Each of {name}", 0 if level is None else level, 0, 1)
    return sorted(set(map(float, listed)))


def flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, but is {value!r}.")


def integer(name: str, value: Any, minimum: int = 1) -> None:
    """Accept None, or a whole number of at least `minimum`."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, but is {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, but is {value!r}.")


def between(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Accept None, or a number strictly between `low` and `high`."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    if not low < float(value) < high:
        rule = f"finite and above {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {rule}, but is {value!r}.")


def size(name: str, value: Any) -> tuple[int, int]:
    """Check one number or two, and return them as `(height, width)`."""
    sides = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(sides) != 2 or None in sides:
        raise ValueError(f"{name} must be a number or (height, width), but is {value!r}.")
    for side in sides:
        integer(name, side)
    return int(sides[0]), int(sides[1])


@contextlib.contextmanager
def ignoring(
    message: str = "", category: type[Warning] = Warning, module: str = ""
) -> Iterator[None]:
    """Ignore matching warnings. Across threads, `catch_warnings` could ignore them forever."""
    entry = "ignore", re.compile(message), category, re.compile(module), 0
    (filters := cast(list[Any], warnings.filters)).insert(0, entry)
    try:
        yield
    finally:
        # Another thread's `catch_warnings` may have put a copy in the list's place meanwhile.
        for each in {id(x): cast(list[Any], x) for x in (filters, warnings.filters)}.values():
            with contextlib.suppress(ValueError):
                each.remove(entry)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest line outside fastak, which is the call the user can change."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
