"""The Python package as a peer of `gradlift-bench width`, on one thread."""

import functools
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gradlift

PROGRAMS = Path(__file__).parents[2] / "benches/gradbench/programs/width"


def with_arrays(value: Any) -> Any:
    """JSON as a user of NumPy would hold it."""
    if isinstance(value, dict):
        return {name: with_arrays(member) for name, member in value.items()}
    if not isinstance(value, list):
        return value
    items = [with_arrays(item) for item in value]
    is_block = all(isinstance(item, int | float | np.ndarray) for item in items) and len({*map(np.shape, items)}) == 1
    return np.array(items) if is_block else items


def reals(value: Any) -> Iterator[float]:
    if isinstance(value, float):
        yield value
    elif isinstance(value, dict | list | tuple | np.ndarray):
        for item in value.values() if isinstance(value, dict) else value:
            yield from reals(item)


@functools.lru_cache(maxsize=1)
def bound(module: str, entry: str, input_text: str) -> tuple[gradlift.Function, list[Any]]:
    given = with_arrays(json.loads(input_text))
    function = gradlift.load(PROGRAMS / f"{module}.gl", entry=entry, threads=1).bind(given)
    arguments = [given[name] for name in function.parameters]
    function.value_and_grad(*arguments)
    return function, arguments


def evaluate(module: str, entry: str, given: dict[str, Any]) -> dict[str, Any]:
    function, arguments = bound(module, entry, json.dumps(given))
    times: list[int] = []
    elapsed = 0
    while len(times) < given["min_runs"] or elapsed < given["min_seconds"] * 1e9:
        start = time.perf_counter_ns()
        value, gradient = function.value_and_grad(*arguments)
        times.append(time.perf_counter_ns() - start)
        elapsed += times[-1]
    timings = [{"name": "evaluate", "nanoseconds": each} for each in times]
    return {"success": True, "output": {"value": value, "gradient": list(reals(gradient))}, "timings": timings}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        response: dict[str, Any] = {"success": True} if message["kind"] == "define" else {}
        if message["kind"] == "evaluate":
            response = evaluate(message["module"], message["function"], message["input"])
        print(json.dumps({"id": message["id"], **response}), flush=True)
