"""JAX as a peer of `gradlift-bench width`: binary64, on one core, compiled before it is timed."""

import functools
import json
import os
import sys
import time
from typing import Any

import jax
import numpy as np

from programs import PROGRAMS, Problem


@functools.lru_cache(maxsize=1)
def compiled(module: str, input_text: str) -> tuple[Problem, Any]:
    problem = jax.device_put(PROGRAMS[module](json.loads(input_text)))
    gradient = jax.jit(jax.value_and_grad(lambda parameters, data: problem.loss(*parameters, *data)))
    jax.block_until_ready(gradient(problem.parameters, problem.data))
    return problem, gradient


def evaluate(module: str, given: dict[str, Any]) -> dict[str, Any]:
    problem, gradient = compiled(module, json.dumps(given))
    timings: list[dict[str, Any]] = []
    elapsed = 0
    while len(timings) < given["min_runs"] or elapsed < given["min_seconds"] * 1e9:
        start = time.perf_counter_ns()
        value, slopes = jax.block_until_ready(gradient(problem.parameters, problem.data))
        nanoseconds = time.perf_counter_ns() - start
        timings.append({"name": "evaluate", "nanoseconds": nanoseconds})
        elapsed += nanoseconds
    flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(slopes)])
    return {"success": True, "output": {"value": float(value), "gradient": flat.tolist()}, "timings": timings}


def main() -> None:
    # XLA sizes its thread pools by the cores that the process may use.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for line in sys.stdin:
        message = json.loads(line)
        response: dict[str, Any] = {}
        if message["kind"] == "define":
            response = {"success": message["module"] in PROGRAMS}
        elif message["kind"] == "evaluate":
            response = evaluate(message["module"], message["input"])
        print(json.dumps({"id": message["id"], **response}), flush=True)


if __name__ == "__main__":
    main()
