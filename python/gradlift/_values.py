"""Python's many kinds of value, reduced to the few that the native part reads."""

import copy
import dataclasses
import decimal
import enum
import numbers
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradlift._errors import InputError


def simplify(value: Any, wanted: str) -> Any:
    """A number, string, None, list, dict or plain array that means what `value` does.

    `wanted` is the program's type, where that decides: a data frame is a "struct" of columns, "structs" or "tuples" of
    rows, or a matrix.
    """
    if isinstance(value, enum.Enum):
        return value.name if wanted == "enum" else simplify(value.value, wanted)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    is_record = isinstance(value, Mapping) or dataclasses.is_dataclass(value)
    if (is_record or wanted == "struct") and (named := fields(value)) is not None:
        return named
    is_table = hasattr(value, "columns") or isinstance(value, np.ndarray) and value.ndim == 1
    if wanted in ("structs", "tuples") and is_table and (named := fields(value)) is not None:
        columns = {name: np.asarray(column, object).tolist() for name, column in named.items()}
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) if wanted == "structs" else row for row in rows]
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    if not hasattr(value, "__array__"):
        raise InputError(f"no type of the language holds a `{type(value).__name__}`")
    plain = array(value)
    return simplify(plain.item(), wanted) if plain.ndim == 0 and plain.item() is not None else plain[()]


def array(value: Any) -> NDArray[Any]:
    """A plain array. It is a copy unless `value` is NumPy's own, since another library's may change at any time."""
    if np.ma.is_masked(value):
        raise InputError("the array has masked entries: fill them or leave them out")
    plain = np.asarray(value) if isinstance(value, np.ndarray) else np.asarray(value).copy()
    if plain.dtype.kind in "cmM":
        raise InputError(f"no type of the language holds a `{plain.dtype}`")
    return plain


def reals(slopes: Any) -> NDArray[np.float64]:
    """The numbers in any nesting of sequences, depth first."""
    if isinstance(slopes, list | tuple):
        return np.concatenate([np.empty(0), *map(reals, slopes)])
    plain = array(slopes)
    if plain.dtype.kind not in "fiub":
        raise InputError(f"slopes are numbers, and not a `{type(slopes).__name__}`")
    return plain.astype(np.float64).flatten()


def fields(value: Any) -> dict[Any, Any] | None:
    """The members of a value that has named ones."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if hasattr(value, "columns"):
        return {name: value[name] for name in _column_names(value)}
    if isinstance(value, np.ndarray | np.void):
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else None
    return {name: value[name] for name in value.keys()} if hasattr(value, "keys") else None


def _column_names(frame: Any) -> list[Any]:
    names = list(getattr(frame, "column_names", frame.columns))
    if len(set(names)) < len(names):
        raise InputError("two columns of the data frame have one name")
    return names


def members(table: Any, names: list[str] | None = None) -> dict[Any, Any]:
    """Those members of a table that have one of these names."""
    named = fields(table)
    if named is None:
        raise InputError(f"expected a dict, a dataclass or a data frame, found a `{type(table).__name__}`")
    return {name: member for name, member in named.items() if names is None or name in names}


def replace(like: Any, changes: dict[str, Any]) -> Any:
    """A copy of a dataclass or named tuple with new fields. No constructor runs, as one may refuse a gradient."""
    if isinstance(like, tuple):
        return like._replace(**changes)  # type: ignore[attr-defined]
    result = copy.copy(like)
    for name, value in changes.items():
        object.__setattr__(result, name, value)
    return result
