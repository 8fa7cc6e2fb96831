"""From a model and its data to an answer, as the commands of the same names go."""

import math
import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gradlift import _native, _values
from gradlift._compile import compile, load
from gradlift._errors import InputError, ResultWarning
from gradlift._native import Function
from gradlift._results import Fit, Minimum, Posterior

Model = Function | str | os.PathLike[str]
Bounds = Mapping[str, tuple[float | None, float | None]]
Result = TypeVar("Result", Fit, Minimum, Posterior)


def fit(
    model: Model,
    /,
    data: Any = None,
    *,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    sigma: str | ArrayLike | None = None,
    absolute_sigma: bool = False,
    max_iterations: int | None = None,
    **values: Any,
) -> Fit:
    """Fits a model by least squares.

    Args:
        model: A formula such as "y = a * exp(-b * t)", in which a name that has a column is data and any other is a
            parameter. Or a program that gives residuals: a `Function`, its source, or the path of a `.gl` file.
        data: A dict, dataclass or data frame, or the path of a CSV file.
        start: Start values by name.
        bounds: A `(lower, upper)` by name, either of which may be None.
        sigma: The uncertainty of each row: an array, a column's name, or a formula of columns.
        absolute_sigma: Takes the uncertainties as they are. Otherwise the scatter sets the errors' scale.
        max_iterations: The most trial points of one attempt.
        **values: More data and start values.
    """
    job = _job(model, data, {**(start or {}), **values}, bounds, takes_formula=True, mentions=sigma)
    if sigma is not None and not isinstance(sigma, str):
        if np.ndim(sigma) == 0:
            raise InputError("`sigma` is the uncertainty of each row; start a parameter of that name through `start`")
        job["columns"].append(("given_sigma", _column("sigma", sigma)))
        sigma = "given_sigma"
    return _finish(Fit, _native.fit(job, sigma, absolute_sigma, max_iterations))


def minimize(
    model: Model,
    /,
    data: Any = None,
    *,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    seed: int = 1,
    max_iterations: int | None = None,
    **values: Any,
) -> Minimum:
    """Finds a local minimum of a program that gives a real, within its bounds.

    The arguments are as for `fit`. `seed` chooses the start of a parameter that is given none.
    """
    job = _job(model, data, {**(start or {}), **values}, bounds)
    return _finish(Minimum, _native.minimize(job, seed, max_iterations))


def sample(
    model: Model,
    /,
    data: Any = None,
    *,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 1000,
    seed: int = 1,
    target_accept: float = 0.8,
    max_depth: int = 10,
    metric: Literal["auto", "diagonal", "low-rank"] = "auto",
    **values: Any,
) -> Posterior:
    """Samples a program's log density with NUTS, on all cores. One seed always gives the same draws.

    `draws` and `warmup` are for each chain. A higher `target_accept` takes smaller steps, and a trajectory doubles at
    most `max_depth` times. The other arguments are as for `fit`.
    """
    job = _job(model, data, {**(start or {}), **values}, bounds)
    counts = {"chains": chains, "draws": draws, "warmup": warmup, "seed": seed, "max_depth": max_depth}
    return _finish(Posterior, _native.sample(job, {**counts, "target_accept": target_accept, "metric": metric}))


def _job(
    model: Model,
    data: Any,
    values: dict[str, Any],
    bounds: Bounds | None,
    takes_formula: bool = False,
    mentions: object = None,
) -> dict[str, Any]:
    is_file = isinstance(data, str | os.PathLike)
    table = {} if is_file or data is None else _values.members(data)
    text = mentions if isinstance(mentions, str) else ""
    subject: Function | dict[str, str]
    if isinstance(model, os.PathLike) or isinstance(model, str) and model.endswith(".gl"):
        model = load(model)
    if isinstance(model, str) and takes_formula and not re.search(r"^\s*\||\bfn\b", model):
        subject, text = {"source": model, "file": "<formula>"}, f"{model} {text}"
        values = {
            **{name: start for name, start in table.items() if np.ndim(start) == 0 and _has(model, name)},
            **values,
        }
        values = {name: float(it) if np.ndim(it) == 0 else _column(name, it) for name, it in values.items()}
    else:
        subject = compile(model) if isinstance(model, str) else model
        values = {**{name: table[name] for name in subject._names if name in table}, **values}
    columns = [(name, _column(name, it)) for name, it in table.items() if _has(text, name) and np.ndim(it) > 0]
    # Of the others only the names serve, to catch a misspelling.
    columns += [(name, np.empty(0)) for name in table if isinstance(name, str) and not _has(text, name)]
    return {
        "model": subject,
        "values": list(values.items()),
        "columns": columns,
        "tables": [data] if is_file else [],
        "bounds": [
            (name, -math.inf if lower is None else lower, math.inf if upper is None else upper)
            for name, (lower, upper) in (bounds or {}).items()
        ],
    }


def _has(formula: str, name: object) -> bool:
    return isinstance(name, str) and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formula) is not None


def _column(name: str, value: Any) -> Any:
    try:
        return np.require(_values.array(value), np.float64, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"column `{name}` is not numbers: {error}") from error


def _finish(make: Callable[[dict[str, Any]], Result], answer: tuple[dict[str, Any], BaseException | None]) -> Result:
    fields, interruption = answer
    result = make(fields)
    if interruption is not None:
        vars(interruption)["result"] = result
        raise interruption
    for warning in result.warnings:
        warnings.warn(warning, ResultWarning, stacklevel=3)
    return result
