"""Times the gradients of two ODEs by the `gradlift` command that is named, CasADi's CVODES and diffrax.

Each way of each tool runs at every tolerance. A tool's time for an accuracy is its least among the runs that reach it.
"""

import json
import math
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import casadi
import diffrax
import jax
import jax.numpy as jnp
import numpy as np

TOLERANCES = [10.0**-k for k in range(4, 13)]
ACCURACIES = [1e-4, 1e-6, 1e-8]

# A gradient, and the seconds that it takes.
Run = tuple[Any, float]


@dataclass
class Problem:
    name: str
    rates: Callable[[Any, Any], list[Any]]
    start: list[float]
    times: list[float]
    point: list[float]
    solvers: list[Any]


def lotka_volterra(y: Any, p: Any) -> list[Any]:
    return [(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]]


def robertson(y: Any, p: Any) -> list[Any]:
    slow, fast = 0.04 * p[0] * y[0] - 1e4 * p[2] * y[1] * y[2], 3e7 * p[1] * y[1] ** 2
    return [-slow, slow - fast, fast]


def timed(gradient: Callable[[], Any]) -> Run:
    return np.ravel(gradient()), min(timeit.repeat(gradient, timer=process_time, number=1, repeat=3))


def by_gradlift(command: str, problem: Problem) -> Iterator[Run]:
    program = Path(__file__).parent.parent / "programs" / "odes" / f"{problem.name}.gl"
    for tol in TOLERANCES:
        arguments = [str(program), f"p={problem.point}", f"tol={tol}", "--threads", "1"]
        found, times = (json.loads(subprocess.check_output([command, verb, *arguments])) for verb in ("grad", "bench"))
        yield np.array(found["grad"]["p"]), times["grad_ns"] * 1e-9


def cvodes(problem: Problem, tol: float, forward: bool, method: str) -> Callable[[], Any]:
    y, p = casadi.SX.sym("y", len(problem.start)), casadi.SX.sym("p", len(problem.point))
    options: dict[str, Any] = {
        "reltol": tol,
        "abstol": tol,
        "linear_multistep_method": method,
        "max_num_steps": 100_000,
    }
    options |= {"quad_err_con": True, "enable_forward": forward, "enable_reverse": not forward}
    options |= {"nonlinear_solver_iteration": "functional" if method == "adams" else "newton"}
    system = {"x": y, "p": p, "ode": casadi.vertcat(*problem.rates(y, p))}
    flow, q = casadi.integrator("flow", "cvodes", system, 0, problem.times, options), casadi.MX.sym("q", p.numel())
    loss = casadi.sumsqr(flow(x0=problem.start, p=q)["xf"])
    slopes = casadi.jtimes(loss, q, casadi.DM.eye(p.numel())) if forward else casadi.gradient(loss, q)
    return partial(casadi.Function("gradient", [q], [slopes]), casadi.DM(problem.point))


def by_casadi(problem: Problem) -> Iterator[Run]:
    for method in ["bdf"] if problem.name == "robertson" else ["bdf", "adams"]:
        for forward in (True, False):
            for tol in TOLERANCES:
                try:
                    yield timed(cvodes(problem, tol, forward, method))
                except RuntimeError:
                    print(f"CVODES fails on {problem.name} by {method} at {tol}", file=sys.stderr)


def by_diffrax(problem: Problem) -> Iterator[Run]:
    def loss(solver: Any, adjoint: Any, p: Any, tol: Any) -> Any:
        term = diffrax.ODETerm(lambda t, y, p: jnp.stack(problem.rates(y, p)))
        control, saved = diffrax.PIDController(rtol=tol, atol=tol), diffrax.SaveAt(ts=jnp.array(problem.times))
        options: dict[str, Any] = {"saveat": saved, "stepsize_controller": control, "adjoint": adjoint, "throw": False}
        found = diffrax.diffeqsolve(term, solver, 0, problem.times[-1], None, jnp.array(problem.start), p, **options)
        return jnp.sum(jnp.asarray(found.ys) ** 2)

    ways: list[tuple[Any, Any]] = [
        (jax.jacfwd, diffrax.ForwardMode()),
        (jax.grad, diffrax.RecursiveCheckpointAdjoint()),
    ]
    for solver in problem.solvers:
        for derive, adjoint in ways:
            gradient = jax.jit(derive(partial(loss, solver, adjoint)))
            for tol in TOLERANCES:
                call = partial(gradient, jnp.array(problem.point), jnp.array(tol))
                yield timed(partial(lambda call: call().block_until_ready(), call))


def main(command: str) -> None:
    jax.config.update("jax_enable_x64", True)
    years, decades = [float(k) for k in range(1, 11)], [10.0**k for k in range(6)]
    problems = [
        Problem(
            "lotka_volterra", lotka_volterra, [1.0, 1.0], years, [1.5, 1, 3, 1], [diffrax.Tsit5(), diffrax.Dopri8()]
        ),
        Problem("robertson", robertson, [1.0, 0.0, 0.0], decades, [1.0, 1.0, 1.0], [diffrax.Kvaerno5()]),
    ]
    print("| problem | error | gradlift | CVODES | diffrax | speedup |\n|---|---|---|---|---|---|")
    for problem in problems:
        truth = np.ravel(cvodes(problem, 1e-14, True, "bdf")())
        tools = [list(runs) for runs in (by_gradlift(command, problem), by_casadi(problem), by_diffrax(problem))]
        for accuracy in ACCURACIES:
            reaching = [[time for found, time in runs if max(abs(found / truth - 1)) <= accuracy] for runs in tools]
            times = [min(times, default=math.inf) for times in reaching]
            cells = " | ".join(f"{time * 1e6:.0f} µs" for time in times)
            print(f"| {problem.name} | {accuracy:.0e} | {cells} | {min(times[1:]) / times[0]:.1f}× |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
