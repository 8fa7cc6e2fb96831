"""JAX as a peer of `gradlift-bench posteriors`, in binary64. Work on data alone is done once, before compiling."""

import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import log_sigmoid, log_softmax, softplus
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import logsumexp

Data = dict[str, Any]


class Point:
    """Hands out parameters from unconstrained coordinates, and adds up the log Jacobian."""

    def __init__(self, coordinates: Array) -> None:
        self.rest = coordinates
        self.log_jacobian = jnp.zeros(())

    def free(self, *shape: int) -> Array:
        taken, self.rest = jnp.split(self.rest, [math.prod(shape)])
        return taken.reshape(shape)

    def positive(self, *shape: int) -> Array:
        u = self.free(*shape)
        self.log_jacobian += u.sum()
        return jnp.exp(u)

    def share(self) -> Array:
        u = self.free()
        self.log_jacobian += log_sigmoid(u) + log_sigmoid(-u)
        return jax.nn.sigmoid(u)

    def log_simplexes(self, count: int, size: int) -> Array:
        k = np.arange(1, size)
        weights = self.free(count, size - 1) / np.sqrt(k * (k + 1))
        later = lax.cumsum(weights, axis=1, reverse=True)
        logs: Array = log_softmax(jnp.pad(later, ((0, 0), (0, 1))) - jnp.pad(k * weights, ((0, 0), (1, 0))))
        self.log_jacobian += logs.sum()
        return logs


def normals(y: Any, mu: Any, sigma: Any) -> Array:
    return -0.5 * jnp.square((y - mu) / sigma) - jnp.log(sigma)


def normal(y: Any, mu: Any, sigma: Any) -> Array:
    return normals(y, mu, sigma).sum()


def lognormal(y: Any, mu: Any, sigma: Any) -> Array:
    return normal(jnp.log(y), mu, sigma) - jnp.log(y).sum()


def student(y: Array, nu: float, mu: float, sigma: float) -> Array:
    return -0.5 * (nu + 1) * jnp.log1p(((y - mu) / sigma) ** 2 / nu).sum()


def gamma(y: Array, shape: float, rate: float) -> Array:
    return (shape - 1) * jnp.log(y) - rate * y


def binomials(successes: Any, trials: Any, logit: Array) -> Array:
    return jnp.asarray(successes * logit - trials * softplus(logit))


def eight_schools_noncentered(p: Point, d: Data) -> Array:
    z, mu, tau = p.free(d["J"]), p.free(), p.positive()
    return normal(z, 0, 1) + normal(mu, 0, 5) + student(tau, 1, 0, 5) + normal(d["y"], mu + tau * z, d["sigma"])


def kidscore_interaction(p: Point, d: Data) -> Array:
    b, sigma, school, iq = p.free(4), p.positive(), d["mom_hs"], d["mom_iq"]
    expected = b[0] + b[1] * school + b[2] * iq + b[3] * (school * iq)
    return student(sigma, 1, 0, 2.5) + normal(d["kid_score"], expected, sigma)


def diamonds(p: Point, d: Data) -> Array:
    b, intercept, sigma, x = p.free(d["K"] - 1), p.free(), p.positive(), d["X"][:, 1:]
    prior = normal(b, 0, 1) + student(intercept, 3, 8, 10) + student(sigma, 3, 0, 10)
    return prior + normal(d["Y"], jnp.dot(x - x.mean(0), b) + intercept, sigma)


def wells_dae_model(p: Point, d: Data) -> Array:
    a, b = p.free(), p.free(3)
    return binomials(d["switched"], 1, a + b[0] / 100 * d["dist"] + b[1] * d["arsenic"] + b[2] / 4 * d["educ"]).sum()


def dugongs_model(p: Point, d: Data) -> Array:
    ab, rate, tau = p.free(2), 0.5 + 0.5 * p.share(), p.positive()
    return normal(ab, 0, 1000) + gamma(tau, 1e-4, 1e-4) + normal(d["Y"], ab[0] - ab[1] * rate ** d["x"], tau**-0.5)


def seeds_model(p: Point, d: Data) -> Array:
    a, tau, b, x1, x2 = p.free(4), p.positive(), p.free(d["I"]), d["x1"], d["x2"]
    prior = normal(a, 0, 1000) + gamma(tau, 1e-3, 1e-3) + normal(b, 0, tau**-0.5)
    return prior + binomials(d["n"], d["N"], a[0] + a[1] * x1 + a[2] * (x1 * x2) + a[3] * x2 + b).sum()


def radon_hierarchical_intercept_noncentered(p: Point, d: Data) -> Array:
    z, b, mu, sigmas = p.free(d["J"]), p.free(2), p.free(), p.positive(2)
    expected = (mu + sigmas[0] * z)[d["county_idx"] - 1] + b[0] * d["log_uppm"] + b[1] * d["floor_measure"]
    prior = normal(sigmas, 0, 1) + normal(mu, 0, 10) + normal(b, 0, 10) + normal(z, 0, 1)
    return prior + normal(d["log_radon"], expected, sigmas[1])


def irt_2pl(p: Point, d: Data) -> Array:
    s_theta, theta, s_a, a = p.positive(), p.free(d["J"]), p.positive(), p.positive(d["I"])
    mu, s_b, b = p.free(), p.positive(), p.free(d["I"])
    prior = student(jnp.stack([s_theta, s_a, s_b]), 1, 0, 2) + normal(mu, 0, 5)
    prior += normal(theta, 0, s_theta) + lognormal(a, 0, s_a) + normal(b, mu, s_b)
    return prior + binomials(d["y"], 1, a[:, None] * (theta - b[:, None])).sum()


def bym2_offset_only(p: Point, d: Data) -> Array:
    base, sigma, rho, theta, phi = p.free(), p.positive(), p.share(), p.free(d["N"]), p.free(d["N"])
    rate = base + np.log(d["E"]) + sigma * (jnp.sqrt(1 - rho) * theta + jnp.sqrt(rho / d["scaling_factor"]) * phi)
    prior = normal(base, 0, 1) + normal(sigma, 0, 1) - 0.5 * jnp.log(rho * (1 - rho)) + normal(theta, 0, 1)
    prior += normal(phi.sum(), 0, 0.001 * d["N"]) + normal(phi[d["node1"] - 1], phi[d["node2"] - 1], 1)
    return prior + jnp.sum(rate * d["y"] - jnp.exp(rate))


def Mh_model(p: Point, d: Data) -> Array:
    omega, chance, sigma, z = p.share(), p.share(), 5 * p.share(), p.free(d["M"])
    exists = jnp.log(omega) + binomials(d["y"], d["T"], jnp.log(chance / (1 - chance)) + sigma * z)
    return normal(z, 0, 1) + jnp.where(d["y"] > 0, exists, jnp.logaddexp(exists, jnp.log1p(-omega))).sum()


def low_dim_gauss_mix(p: Point, d: Data) -> Array:
    mu, sigma, theta = jnp.cumsum(jnp.stack([p.free(), p.positive()])), p.positive(2), p.share()
    first, second = normals(d["y"], mu[0], sigma[0]), normals(d["y"], mu[1], sigma[1])
    prior = normal(sigma, 0, 2) + normal(mu, 0, 2) + 4 * jnp.log(theta * (1 - theta))
    return prior + jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum()


def ldaK2(p: Point, d: Data) -> Array:
    topics, words, doc, w = p.log_simplexes(d["M"], 2), p.log_simplexes(2, d["V"]), d["doc"] - 1, d["w"] - 1
    return jnp.logaddexp(topics[doc, 0] + words[0, w], topics[doc, 1] + words[1, w]).sum()


def arK(p: Point, d: Data) -> Array:
    order, y = d["K"], d["y"]
    a, b, sigma, lags = (
        p.free(),
        p.free(order),
        p.positive(),
        np.stack([y[order - k : -k] for k in range(1, order + 1)]),
    )
    return normal(a, 0, 10) + normal(b, 0, 10) + student(sigma, 1, 0, 2.5) + normal(y[order:], a + b @ lags, sigma)


def recur(factor: Array, first: Any, forces: Array) -> Array:
    def step(last: Array, force: Array) -> tuple[Array, Array]:
        now = force + factor * last
        return now, now

    return lax.scan(step, jnp.asarray(first, float), forces)[1]


def arma11(p: Point, d: Data) -> Array:
    mu, weights, sigma, y = p.free(), p.free(2), p.positive(), d["y"]
    surprises = recur(-weights[1], 0, y - mu - weights[0] * jnp.append(mu, y[:-1]))
    return normal(mu, 0, 10) + normal(weights, 0, 2) + student(sigma, 1, 0, 2.5) + normal(surprises, 0, sigma)


def garch11(p: Point, d: Data) -> Array:
    mu, base, alpha, share, y = p.free(), p.positive(), p.share(), p.share(), d["y"]
    variances = recur(share * (1 - alpha), d["sigma1"] ** 2, base + alpha * (y[:-1] - mu) ** 2)
    return jnp.log1p(-alpha) + normal(y[0], mu, d["sigma1"]) + normal(y[1:], mu, jnp.sqrt(variances))


def hmm_example(p: Point, d: Data) -> Array:
    moves, mu = p.log_simplexes(2, d["K"]), jnp.cumsum(p.positive(d["K"]))
    seen = normals(d["y"][:, None], mu, 1)
    forward, _ = lax.scan(lambda last, now: (logsumexp(last[:, None] + moves, axis=0) + now, None), seen[0], seen[1:])
    return normal(mu, np.array([3, 10]), 1) + jnp.asarray(logsumexp(forward))


def factor(x: Any, rho: Array, alpha: Array, noise: Any) -> Array:
    covariance = alpha**2 * jnp.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + noise * np.eye(len(x))
    return jnp.asarray(jnp.linalg.cholesky(covariance))


def gp_regr(p: Point, d: Data) -> Array:
    rho, alpha, sigma = p.positive(), p.positive(), p.positive()
    lower = factor(d["x"], rho, alpha, sigma)
    fit = normal(solve_triangular(lower, d["y"], lower=True), 0, 1) - jnp.log(jnp.diag(lower)).sum()
    return gamma(rho, 25, 4) + normal(alpha, 0, 2) + normal(sigma, 0, 1) + fit


def gp_pois_regr(p: Point, d: Data) -> Array:
    rho, alpha, z = p.positive(), p.positive(), p.free(d["N"])
    rate = factor(d["x"], rho, alpha, 1e-10) @ z
    return gamma(rho, 25, 4) + normal(alpha, 0, 2) + normal(z, 0, 1) + jnp.sum(rate * d["k"] - jnp.exp(rate))


def ode(rates: Callable[[Any, Any], Any], y0: Array, t0: float, ts: Any, tol: float) -> Array:
    term, controller = diffrax.ODETerm(lambda t, y, _: rates(t, y)), diffrax.PIDController(rtol=tol, atol=tol)
    saved = diffrax.SaveAt(ts=jnp.asarray(ts, float))
    found = diffrax.diffeqsolve(
        term, diffrax.Tsit5(), t0, ts[-1], None, y0, saveat=saved, stepsize_controller=controller
    )
    return jnp.asarray(found.ys)


def lotka_volterra(p: Point, d: Data) -> Array:
    k, start, sigma = p.positive(4), p.positive(2), p.positive(2)
    z = ode(lambda _, y: y * jnp.stack([k[0] - k[1] * y[1], k[3] * y[0] - k[2]]), start, 0, d["ts"], 1e-5)
    prior = normal(k[::2], 1, 0.5) + normal(k[1::2], 0.05, 0.05)
    prior += lognormal(sigma, -1, 1) + lognormal(start, math.log(10), 1)
    return prior + lognormal(d["y_init"], jnp.log(start), sigma) + lognormal(d["y"], jnp.log(z), sigma)


def one_comp_mm_elim_abs(p: Point, d: Data) -> Array:
    k = p.positive(4)

    def rate(t: Array, c: Array) -> Array:
        return (k[0] * jnp.exp(-k[0] * t) * float(d["D"]) - k[2] * c / (k[1] + c)) / float(d["V"])

    level = ode(rate, jnp.zeros(()), d["t0"], d["times"], 1e-10)
    return student(k, 1, 0, 1) + lognormal(d["C_hat"], jnp.log(level), k[3])


def main(name: str, path: str) -> None:
    jax.config.update("jax_enable_x64", True)
    with open(path) as file:
        data = {key: np.array(value) if isinstance(value, list) else value for key, value in json.load(file).items()}
    model: Callable[[Point, Data], Array] = globals()[name]

    def density(coordinates: Array) -> Array:
        point = Point(coordinates)
        return model(point, data) + point.log_jacobian

    function = jax.jit(jax.value_and_grad(density))
    for line in sys.stdin:
        coordinates = jnp.array(json.loads(line))
        value, gradient = jax.block_until_ready(function(coordinates))
        least, total, calls = math.inf, 0, 1
        while total < 50e6:
            start = time.perf_counter_ns()
            for _ in range(calls):
                function(coordinates)[1].block_until_ready()
            batch = time.perf_counter_ns() - start
            least, total, calls = min(least, batch / calls), total + batch, calls * (2 if batch < 200e3 else 1)
        print(json.dumps({"value": float(value), "gradient": gradient.tolist(), "nanoseconds": least}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
