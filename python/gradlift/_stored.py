"""How a function pickles: as its source, its options and its data, and never as machine code.

Pickles name `restore`, so it keeps its name and reads every format that has been released.
"""

import collections
from collections.abc import Callable
from typing import Any

from gradlift._errors import InputError
from gradlift._native import Function

FORMAT = 1

# A worker that is sent one function many times, or with many shards, compiles it once.
_recent: collections.deque[tuple[dict[str, Any], Function]] = collections.deque(maxlen=16)


def reduce(
    recipe: dict[str, Any], bound: dict[str, Any], start: tuple[Any, ...] | None
) -> tuple[Callable[..., Function], tuple[int, dict[str, Any]]]:
    return restore, (FORMAT, {"recipe": recipe, "bound": bound, "start": start})


def restore(format: int, state: dict[str, Any]) -> Function:
    if format != FORMAT:
        raise InputError(f"the function was pickled in format {format}, and this gradlift reads {FORMAT}: upgrade it")
    function = _compiled(state["recipe"]).bind(**state["bound"])
    return function if state["start"] is None else function.flat(*state["start"])


def _compiled(recipe: dict[str, Any]) -> Function:
    for known, function in list(_recent):
        if known == recipe:
            return function
    function = Function(recipe)
    _recent.append((recipe, function))
    return function
