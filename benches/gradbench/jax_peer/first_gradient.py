"""JAX as a peer of `gradlift-bench latency`: the time to trace, compile and run one gradient in binary64."""

import json
import math
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp, multigammaln


def rosenbrock(x: Array, y: Array) -> Array:
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2


def pendulum(gravity: Array, damping: Array) -> Array:
    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        angle, speed = state
        speed = speed - 0.01 * (gravity * jnp.sin(angle) + damping * speed)
        return (angle + 0.01 * speed, speed), None

    (angle, speed), _ = lax.scan(step, (jnp.array(1.0), jnp.array(0.0)), length=1000)
    return angle**2 + speed**2


def gmm(alpha: Array, mu: Array, q: Array, lower: Array, x: Array, m: Array, gamma: Array) -> Array:
    points, d = x.shape
    columns, rows = np.triu_indices(d, 1)
    factors = (jnp.exp(q)[:, :, None] * np.eye(d)).at[:, rows, columns].set(lower)
    whitened = jnp.einsum("kij,nkj->nki", factors, x[:, None] - mu)
    mixture = logsumexp(alpha + q.sum(1) - (whitened**2).sum(2) / 2, axis=1).sum()
    likelihood = mixture - points * (d / 2 * math.log(2 * math.pi) + logsumexp(alpha))
    freedom = d + m + 1.0
    normaliser = freedom * d * jnp.log(gamma / math.sqrt(2)) - multigammaln(freedom / 2, d)
    return likelihood + len(alpha) * normaliser - gamma**2 / 2 * (factors**2).sum() + m * q.sum()


# Each program, and how many of its first parameters are differentiated.
PROGRAMS: dict[str, tuple[Callable[..., Array], int]] = {
    "rosenbrock": (rosenbrock, 2),
    "pendulum": (pendulum, 2),
    "gmm": (gmm, 4),
}


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    question = json.loads(sys.stdin.readline())
    program, differentiated = PROGRAMS[question["program"]]
    arguments = jax.device_put([np.array(argument) for argument in question["arguments"].values()])
    # Another gradient starts the backend and its compiler, so that neither is counted.
    jax.block_until_ready(jax.jit(jax.grad(jnp.tanh))(jnp.array(1.0)))

    start = time.perf_counter_ns()
    result = jax.block_until_ready(jax.jit(jax.value_and_grad(program, range(differentiated)))(*arguments))
    nanoseconds = time.perf_counter_ns() - start
    output = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result)])
    print(json.dumps({"nanoseconds": nanoseconds, "output": output.tolist()}), flush=True)


if __name__ == "__main__":
    main()
