"""Writes `reference.txt`: values, gradients and Hessians of prelude functions in high precision. It needs mpmath.

    python3 tests/accuracy/reference.py [POINTS] > tests/accuracy/reference.txt

A function starts with `= MEASURE SOURCE`. Each line after it has the arguments, the value, the gradient, and the lower
triangle of the Hessian by rows. Derivatives are central differences, at a precision that leaves 30 digits.
"""

import decimal
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mpmath as mp

Real = Any
Point = Sequence[float]
draw = random.Random(1)


def spread(low: float, high: float) -> float:
    """Even in the exponent, between two powers of ten."""
    return 10 ** draw.uniform(low, high)


def signed(x: float) -> float:
    return draw.choice([-x, x])


def either(*choices: float) -> float:
    return draw.choice(choices)


def probability() -> float:
    return either(draw.random(), draw.random(), spread(-150, 0), 1 - spread(-15, 0), 0.5 + signed(spread(-15, -1)))


def shape() -> float:
    return either(spread(-30, 0), spread(-2, 2), spread(0, 3), spread(2, 9), draw.randint(1, 5))


def fraction(terms: Iterator[tuple[decimal.Decimal, decimal.Decimal]]) -> Real:
    """`1 / (b0 + a1 / (b1 + ...))` by Lentz's method, in `decimal` since that is far faster."""
    value = above = next(terms)[1]
    below, last, tolerance = decimal.Decimal(0), value, decimal.Decimal(10) ** (5 - mp.mp.dps)
    for k, (a, b) in enumerate(terms):
        above, below = b + a / above, 1 / (b + a * below)
        value *= above * below
        if k % 2:
            if abs(value / last - 1) < tolerance:
                break
            last = value
    return 1 / mp.mpf(str(value))


def decimals(*values: Real) -> list[decimal.Decimal]:
    decimal.getcontext().prec = mp.mp.dps
    return [decimal.Decimal(str(value)) for value in values]


def gamma_tails(a: Real, x: Real) -> tuple[Real, Real]:
    kernel, (s, t) = mp.exp(a * mp.log(x) - x - mp.loggamma(a)), decimals(a, x)
    if x > a + 30:
        upper = kernel * fraction((m * (s - m), t + 2 * m + 1 - s) for m in range(10**7))
        return 1 - upper, upper
    lower = kernel * fraction(((-(s + m // 2) if m % 2 else m // 2) * t, s + m) for m in range(10**7))
    return lower, 1 - lower


def beta_inc(a: Real, b: Real, x: Real) -> Real:
    if x * (a + b + 2) > a + 1:
        return 1 - beta_inc(b, a, 1 - x)
    p, q, t = decimals(a, b, x)

    def term(k: int) -> tuple[decimal.Decimal, decimal.Decimal]:
        m = k // 2
        return (-(p + m) * (p + q + m) if k % 2 else m * (q - m)) * t, p + k

    return mp.exp(a * mp.log(x) + b * mp.log1p(-x) - lbeta(a, b)) * fraction(map(term, range(10**7)))


def lbeta(a: Real, b: Real) -> Real:
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def erfcx(x: Real) -> Real:
    if x < 100:
        return mp.exp(x * x) * mp.erfc(x)
    return mp.fsum(mp.rf(0.5, k) / (-x * x) ** k for k in range(60)) / x / mp.sqrt(mp.pi)


def normal_lcdf(z: Real) -> Real:
    return mp.log1p(-mp.ncdf(-z)) if z > 0 else mp.log(erfcx(-z / mp.sqrt(2)) / 2) - z * z / 2


def normal_quantile(p: Real) -> Real:
    if p > 0.5:
        return -normal_quantile(1 - p)
    z = -mp.sqrt(-2 * mp.log(2 * p))
    for _ in range(14):
        z -= mp.log(mp.ncdf(z) / p) * mp.ncdf(z) / mp.npdf(z)
    return z


def near(mean: float, deviation: float) -> float:
    return abs(mean + deviation * draw.gauss(0, either(1, 10)))


def gamma_point() -> Point:
    a = shape()
    return a, either(near(a, math.sqrt(a + 1)), near(a, math.sqrt(a + 1)), spread(-30, 2.8))


def beta_point() -> Point:
    a, b = shape(), shape()
    n = a + b + 2
    x = near((a + 1) / n, math.sqrt((a + 1) * (b + 1) / n) / n)
    return a, b, either(x, x, draw.random(), spread(-20, 0)) if x < 1 else draw.random()


def location_scale() -> Point:
    mu, sigma = draw.gauss(0, 10), spread(-3, 3)
    return mu + sigma * either(draw.gauss(0, 2), signed(spread(0, 2.5))), mu, sigma


def gamma_outcome(power: int) -> Point:
    a, rate = either(spread(-3, 2), spread(2, 12)), spread(-3, 3)
    return (near(a, math.sqrt(a)) / rate) ** power, a, rate


def count() -> int:
    return int(either(spread(-0.5, 2), spread(2, 12)))


def binomial_point(link: Callable[[float], float]) -> Point:
    n, p = count(), either(draw.random(), spread(-8, 0))
    return link(p), min(round(near(n * p, math.sqrt(n * p * (1 - p)))), n), n


def poisson_point(link: Callable[[float], float]) -> Point:
    y = count()
    return link(near(y, math.sqrt(y + 1))), y


def neg_binomial_point(link: Callable[[float], float]) -> Point:
    y, phi = count(), either(spread(-3, 3), spread(3, 18))
    return link(near(y, math.sqrt(y + 1 + y * y / phi))), phi, y


def binomial(p: Real, y: int, n: int) -> Real:
    return y * mp.log(p) + (n - y) * mp.log1p(-p) - lbeta(y + 1, n - y + 1) - mp.log(n + 1)


def neg_binomial(mu: Real, phi: Real, y: int) -> Real:
    return y * mp.log(mu / (mu + phi)) + phi * mp.log(phi / (mu + phi)) - lbeta(y + 1, phi) - mp.log(y + phi)


def student_t(y: Real, nu: Real, mu: Real, sigma: Real) -> Real:
    return -(nu + 1) / 2 * mp.log1p(((y - mu) / sigma) ** 2 / nu) - lbeta(nu / 2, 0.5) - mp.log(nu * sigma**2) / 2


def sigmoid(x: Real) -> Real:
    return 1 / (1 + mp.exp(-x))


def gamma(y: Real, a: Real, rate: Real) -> Real:
    return a * mp.log(rate * y) - rate * y - mp.loggamma(a) - mp.log(y)


def any_real(most: float) -> Point:
    return [either(draw.uniform(-6, 6), signed(spread(-100, 0)), signed(spread(0, 2.8)), signed(spread(0, most)))]


Row = tuple[str, Callable[..., Real], Callable[[], Point]]

OF_ONE_REAL: list[Row] = [
    ("log_sigmoid(x)", lambda x: -mp.log1p(mp.exp(-x)), lambda: any_real(2.8)),
    ("logit(p)", lambda p: mp.log(p / (1 - p)), lambda: [probability()]),
    ("log1mexp(x)", lambda x: mp.log1p(-mp.exp(x)), lambda: [-abs(any_real(2.8)[0])]),
    ("exprel(x)", lambda x: mp.expm1(x) / x, lambda: [either(*any_real(2.855), -spread(0, 100))]),
    ("log1prel(x)", lambda x: mp.log1p(x) / x, lambda: [either(-probability(), abs(any_real(100)[0]))]),
    ("erfcx(x)", erfcx, lambda: [either(draw.uniform(-26, 30), draw.uniform(0, 4), abs(any_real(100)[0]))]),
    ("erfinv(y)", mp.erfinv, lambda: [signed(probability())]),
    ("normal_cdf(z)", mp.ncdf, lambda: [either(draw.uniform(-37, 37), *any_real(1))]),
    ("normal_lcdf(z)", normal_lcdf, lambda: [either(draw.uniform(-40, 37), draw.uniform(-5, 5), -spread(-9, 100))]),
    ("normal_quantile(p)", normal_quantile, lambda: [probability()]),
]

OF_SEVERAL: list[Row] = [
    ("log_softmax([x, y])[0]", lambda x, y: mp.log(sigmoid(x - y)), lambda: [*any_real(2), *any_real(2)]),
    ("lbeta(a, b)", lbeta, lambda: [either(shape(), spread(-100, 100)) for _ in range(2)]),
    ("gamma_p(a, x)", lambda a, x: gamma_tails(a, x)[0], gamma_point),
    ("gamma_q(a, x)", lambda a, x: gamma_tails(a, x)[1], gamma_point),
    ("beta_inc(a, b, x)", beta_inc, beta_point),
]

# Each `int(_)` is a count, which comes after the reals.
DENSITIES: list[Row] = [
    ("normal_lpdf(y, m, s)", lambda y, m, s: mp.log(mp.npdf(y, m, s)), location_scale),
    (
        "lognormal_lpdf(y, m, s)",
        lambda y, m, s: mp.log(mp.npdf(mp.log(y), m, s) / y),
        lambda: (spread(-9, 9), *location_scale()[1:]),
    ),
    ("student_t_lpdf(y, v, m, s)", student_t, lambda: (signed(spread(-2, 3)), spread(-2, 15), 0.5, spread(-2, 2))),
    (
        "cauchy_lpdf(y, m, s)",
        lambda y, m, s: student_t(y, mp.mpf(1), m, s),
        lambda: either_point(location_scale(), (spread(100, 200), 1.0, 2.0)),
    ),
    ("logistic_lpdf(y, m, s)", lambda y, m, s: mp.log(mp.sech((y - m) / s / 2) ** 2 / 4 / s), location_scale),
    ("double_exponential_lpdf(y, m, s)", lambda y, m, s: -abs(y - m) / s - mp.log(2 * s), location_scale),
    ("exponential_lpdf(y, b)", lambda y, b: gamma(y, 1, b), lambda: (spread(-9, 9), spread(-9, 9))),
    ("gamma_lpdf(y, a, b)", gamma, lambda: gamma_outcome(1)),
    ("inv_gamma_lpdf(y, a, b)", lambda y, a, b: gamma(1 / y, a, b) - 2 * mp.log(y), lambda: gamma_outcome(-1)),
    (
        "beta_lpdf(y, a, b)",
        lambda y, a, b: (a - 1) * mp.log(y) + (b - 1) * mp.log1p(-y) - lbeta(a, b),
        lambda: (lambda a, b, x: (x, a, b))(*beta_point()),
    ),
    (
        "weibull_lpdf(y, a, s)",
        lambda y, a, s: mp.log(a / s * (y / s) ** (a - 1)) - (y / s) ** a,
        lambda: (spread(-3, 3), spread(-2, 1), spread(-3, 3)),
    ),
    ("bernoulli_lpmf(int(y), p)", lambda p, y: binomial(p, y, 1), lambda: (probability(), draw.randint(0, 1))),
    (
        "bernoulli_logit_lpmf(int(y), x)",
        lambda x, y: mp.log(sigmoid((2 * y - 1) * x)),
        lambda: (*any_real(3), draw.randint(0, 1)),
    ),
    ("binomial_lpmf(int(y), int(n), p)", binomial, lambda: binomial_point(float)),
    (
        "binomial_logit_lpmf(int(y), int(n), x)",
        lambda x, y, n: binomial(sigmoid(x), y, n),
        lambda: binomial_point(lambda p: math.log(p / (1 - p))),
    ),
    ("poisson_lpmf(int(y), r)", lambda r, y: gamma(r, y + 1, 1), lambda: poisson_point(float)),
    ("poisson_log_lpmf(int(y), x)", lambda x, y: gamma(mp.exp(x), y + 1, 1), lambda: poisson_point(math.log)),
    ("neg_binomial_2_lpmf(int(y), m, p)", neg_binomial, lambda: neg_binomial_point(float)),
    (
        "neg_binomial_2_log_lpmf(int(y), x, p)",
        lambda x, p, y: neg_binomial(mp.exp(x), p, y),
        lambda: neg_binomial_point(math.log),
    ),
    (
        "ordered_logistic_lpmf(1, x, [a, b])",
        lambda x, a, b: mp.log(sigmoid(x - a) - sigmoid(x - b)),
        lambda: (lambda a: (*any_real(2), a, a + spread(-6, 2)))(draw.gauss(0, 3)),
    ),
]


def either_point(*points: Point) -> Point:
    return draw.choice(points)


def derivatives(f: Callable[..., Real], point: Point, reals: int) -> list[Real]:
    steps = [mp.mpf(x) * mp.mpf(10) ** -40 for x in point[:reals]]

    def at(*moves: tuple[int, int]) -> Real:
        x = [mp.mpf(x) for x in point[:reals]]
        for k, side in moves:
            x[k] += side * steps[k]
        return f(*x, *point[reals:])

    value, ends = at(), [(at((k, 1)), at((k, -1))) for k in range(reals)]

    def bend(i: int, j: int) -> Real:
        if i == j:
            return (sum(ends[i]) - 2 * value) / steps[i] ** 2
        corners = at((i, 1), (j, 1)) + at((i, -1), (j, -1))
        return (corners - sum(ends[i]) - sum(ends[j]) + 2 * value) / (2 * steps[i] * steps[j])

    slopes = [(up - down) / (2 * step) for (up, down), step in zip(ends, steps, strict=True)]
    return [value, *slopes, *(bend(i, j) for i in range(reals) for j in range(i + 1))]


def main() -> None:
    points = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for measure, rows, share in [("plain", OF_ONE_REAL, 1), ("conditioned", OF_SEVERAL, 1), ("density", DENSITIES, 4)]:
        for call, f, sample in rows:
            words = call[call.index("(") :].replace("int(", "#")
            names = [words[k] for k in range(1, len(words)) if words[k].isalpha() and words[k - 1] != "#"]
            counts = [words[k] for k in range(1, len(words)) if words[k - 1] == "#"]
            print(f"= {measure} |{', '.join(names + counts)}| {call}")
            for _ in range(points // share):
                mp.mp.dps, point = 700 if "softmax" in call else 460, sample()
                exact = [float(number) for number in derivatives(f, point, len(names))]
                print(*(repr(float(number)) for number in point), *map(repr, exact))


if __name__ == "__main__":
    main()
