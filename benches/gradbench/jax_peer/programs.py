"""The programs of `programs/width`, on whole arrays, as a user of JAX would write them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Input = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Problem:
    """`loss` takes the parameters, which are in the order of the gradient, and then the data."""

    loss: Callable[..., Array] = dataclasses.field(metadata={"static": True})
    parameters: list[Any]
    data: list[Any]


def arrays(given: Input, names: str) -> list[Any]:
    return [np.array(given[name]) for name in names.split()]


def attention(given: Input) -> Problem:
    def loss(query: Array, key: Array, value: Array, tokens: Array, target: Array) -> Array:
        weights = jax.nn.softmax((tokens @ query) @ (tokens @ key).T / np.sqrt(len(query)))
        return jnp.sum((weights @ (tokens @ value) - target) ** 2)

    return Problem(loss, arrays(given, "query key value"), arrays(given, "tokens target"))


def factorization(given: Input) -> Problem:
    def loss(users: Array, items: Array, user: Array, item: Array, score: Array) -> Array:
        return jnp.sum((jnp.sum(users[user] * items[item], axis=1) - score) ** 2)

    columns = [np.array([rating[name] for rating in given["ratings"]]) for name in ("user", "item", "score")]
    return Problem(loss, arrays(given, "users items"), columns)


def garch(given: Input) -> Problem:
    def loss(mean: Array, omega: Array, alpha: Array, beta: Array, returns: Array) -> Array:
        squares = (returns - mean) ** 2
        _, variances = lax.scan(lambda v, push: (push + beta * v, v), jnp.ones(()), omega + alpha * squares)
        return jnp.sum(jnp.log(variances) + squares / variances) / 2

    return Problem(loss, arrays(given, "mean omega alpha beta"), arrays(given, "returns"))


def gaussian_process(given: Input) -> Problem:
    def loss(precisions: Array, amplitude: Array, noise: Array, xs: Array, ys: Array) -> Array:
        kernel = amplitude * jnp.exp(-jnp.sum(precisions * (xs[:, None] - xs) ** 2, axis=2) / 2)
        lower = jnp.linalg.cholesky(kernel + noise * jnp.eye(len(ys)))
        whitened = jax.scipy.linalg.solve_triangular(lower, ys, lower=True)
        return jnp.sum(whitened**2 / 2 + jnp.log(jnp.diag(lower)))

    return Problem(loss, arrays(given, "precisions amplitude noise"), arrays(given, "xs ys"))


def hierarchical(given: Input) -> Problem:
    def surprise(deviations: Array, log_scale: Array) -> Array:
        return jnp.sum((deviations * jnp.exp(-log_scale)) ** 2 / 2 + log_scale)

    def loss(*arguments: Array) -> Array:
        mean, log_spread, slope, log_noise, intercepts, groups, xs, ys = arguments
        return surprise(intercepts - mean, log_spread) + surprise(ys - intercepts[groups] - slope * xs, log_noise)

    return Problem(loss, arrays(given, "mean log_spread slope log_noise intercepts"), arrays(given, "groups xs ys"))


def interpreter(given: Input) -> Problem:
    """Tracing walks the formula, so JAX compiles each formula afresh and runs it on all samples at once."""

    def evaluate(formula: Input, constants: Array, columns: Array) -> Array:
        ((kind, inner),) = formula.items()
        if kind in ("Input", "Constant"):
            return (columns if kind == "Input" else constants)[inner]
        if kind == "Sine":
            return jnp.sin(evaluate(inner, constants, columns))
        a, b = (evaluate(operand, constants, columns) for operand in inner)
        return a + b if kind == "Add" else a * b

    def loss(constants: Array, xs: Array, ys: Array) -> Array:
        return jnp.sum((evaluate(given["formula"], constants, xs.T) - ys) ** 2)

    return Problem(loss, arrays(given, "constants"), arrays(given, "xs ys"))


def kalman(given: Input) -> Problem:
    def loss(transition: Array, drift: Array, noise: Array, sensor: Array, ys: Array) -> Array:
        def step(state: tuple[Array, Array], y: Array) -> tuple[tuple[Array, Array], Array]:
            mean, covariance = transition @ state[0], transition @ state[1] @ transition.T + jnp.diag(drift)
            cross = covariance @ sensor
            variance, innovation = sensor @ cross + noise, y - sensor @ mean
            gain = cross / variance
            surprise = (jnp.log(variance) + innovation**2 / variance) / 2
            return (mean + gain * innovation, covariance - jnp.outer(gain, cross)), surprise

        return jnp.sum(lax.scan(step, (jnp.zeros_like(sensor), jnp.eye(len(sensor))), ys)[1])

    return Problem(loss, arrays(given, "transition drift noise"), arrays(given, "sensor ys"))


def logistic(given: Input) -> Problem:
    def loss(weights: Array, bias: Array, features: Array, labels: Array) -> Array:
        logits = features @ weights + bias
        return jnp.sum(jax.nn.softplus(logits) - labels * logits) + weights @ weights / 2

    return Problem(loss, arrays(given, "weights bias"), arrays(given, "features labels"))


def markov(given: Input) -> Problem:
    def loss(logits: Array, means: Array, ys: Array) -> Array:
        transition = jax.nn.softmax(logits)

        def step(belief: Array, emission: Array) -> tuple[Array, Array]:
            joint = belief @ transition * emission
            return joint / jnp.sum(joint), jnp.sum(joint)

        emissions = jnp.exp(-((ys[:, None] - means) ** 2) / 2)
        return jnp.sum(jnp.log(lax.scan(step, jnp.full_like(means, 1 / len(means)), emissions)[1]))

    return Problem(loss, arrays(given, "logits means"), arrays(given, "ys"))


def monte_carlo(given: Input) -> Problem:
    def loss(spot: Array, rate: Array, volatilities: Array, strike: Array, draws: Array) -> Array:
        dt = 1 / len(volatilities)
        growth = (rate - volatilities**2 / 2) * dt + volatilities * np.sqrt(dt) * draws
        averages = jnp.mean(spot * jnp.exp(jnp.cumsum(growth, axis=1)), axis=1)
        return jnp.exp(-rate) * jnp.mean(jnp.maximum(averages - strike, 0))

    return Problem(loss, arrays(given, "spot rate volatilities"), arrays(given, "strike draws"))


def network(given: Input) -> Problem:
    def loss(layers: list[list[Array]], x: Array, labels: Array) -> Array:
        for weights, bias in layers[:-1]:
            x = jnp.tanh(x @ weights.T + bias)
        weights, bias = layers[-1]
        return -jnp.sum(jnp.take_along_axis(jax.nn.log_softmax(x @ weights.T + bias), labels[:, None], axis=1))

    layers = [arrays(layer, "weights bias") for layer in [*given["hidden"], given["output"]]]
    return Problem(loss, [layers], arrays(given, "inputs labels"))


def pair_potential(given: Input) -> Problem:
    def loss(atoms: Array) -> Array:
        squares = sum((coordinate[:, None] - coordinate) ** 2 for coordinate in atoms.T)
        attraction = (1 / jnp.where(jnp.eye(len(atoms), dtype=bool), jnp.inf, squares)) ** 3
        return 2 * jnp.sum(attraction**2 - attraction)

    return Problem(loss, arrays(given, "atoms"), [])


def stencil(given: Input) -> Problem:
    def loss(diffusivity: Array, start: Array, target: Array) -> Array:
        def step(u: Array, _: None) -> tuple[Array, None]:
            curvature = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
            return u + diffusivity * jnp.pad(curvature, 1), None

        return jnp.sum((lax.scan(step, start, length=given["steps"])[0] - target) ** 2)

    return Problem(loss, arrays(given, "diffusivity"), arrays(given, "start target"))


def time_warping(given: Input) -> Problem:
    """The cells of an antidiagonal do not depend on each other, so each is one step."""
    far = 1e30

    def loss(series: Array, reference: Array) -> Array:
        n, m = len(series), len(reference)
        columns = np.arange(n + m - 1)[:, None] - np.arange(n)
        costs = jnp.where((columns >= 0) & (columns < m), (series - reference[columns.clip(0, m - 1)]) ** 2, far)

        def step(last: tuple[Array, Array], cost: Array) -> tuple[tuple[Array, Array], None]:
            before = -jax.nn.logsumexp(-jnp.stack([last[0][:-1], last[1][:-1], last[1][1:]]), axis=0)
            return (last[1], jnp.pad(cost + before, (1, 0), constant_values=far)), None

        unreached = jnp.full(n + 1, far)
        return lax.scan(step, (unreached.at[0].set(0), unreached), costs)[0][1][n]

    return Problem(loss, arrays(given, "series"), arrays(given, "reference"))


def tree(given: Input) -> Problem:
    """All nodes of one height are computed together. The words have height 0."""
    levels: list[list[Any]] = [given["model"]["embeddings"]]

    def place(node: Input) -> tuple[int, int]:
        if "Leaf" in node:
            return 0, node["Leaf"]
        children = [place(child) for child in node["Node"]]
        height = 1 + max(children)[0]
        if height == len(levels):
            levels.append([])
        levels[height].append(children)
        return height, len(levels[height]) - 1

    def loss(model: list[Array], children: list[Array], roots: Array, scores: Array) -> Array:
        codes, left, right, readout = model
        for pairs in children:
            codes = jnp.concatenate([codes, jnp.tanh(codes[pairs[:, 0]] @ left.T + codes[pairs[:, 1]] @ right.T)])
        return jnp.sum((codes[roots] @ readout - scores) ** 2)

    roots = [place(root) for root in given["trees"]]
    starts = np.cumsum([0, *map(len, levels)])
    rows = [starts[places[..., 0]] + places[..., 1] for places in map(np.array, [*levels[1:], roots])]
    model = arrays(given["model"], "embeddings left right readout")
    return Problem(loss, [model], [rows[:-1], rows[-1], *arrays(given, "scores")])


PROGRAMS = {
    program.__name__: program
    for program in (
        attention,
        factorization,
        garch,
        gaussian_process,
        hierarchical,
        interpreter,
        kalman,
        logistic,
        markov,
        monte_carlo,
        network,
        pair_potential,
        stencil,
        time_warping,
        tree,
    )
}
