import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares, minimize

import gradlift
from gradlift import Function


@pytest.mark.parametrize(("method", "second"), [("L-BFGS-B", None), ("trust-exact", "hess"), ("Newton-CG", "hessp")])
def test_minimize(method: str, second: str | None, loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    rosenbrock = gradlift.compile("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")
    best = np.linalg.lstsq(xs, ys)[0]
    for f, args, expected in [(loss.bind(xs=xs, ys=ys), (), best), (loss, (xs, ys), best), (rosenbrock, (), [1, 1])]:
        extra = {second: f.hessian if second == "hess" else f.hvp} if second else {}
        found = minimize(f.value_and_grad, np.zeros(len(expected)), args, method, jac=True, tol=1e-12, **extra)
        assert_allclose(found.x, expected, rtol=1e-5)


@dataclasses.dataclass
class Mixture:
    offset: float
    terms: np.ndarray


def test_least_squares_on_structured_parameters() -> None:
    t = np.linspace(0, 4, 50)
    residuals = gradlift.compile("""
        struct Mixture { offset: real, terms: [[real]] }
        fn main(p: Mixture, data t: [real], data y: [real]) -> [real] {
            map(t, |t| p.offset + sum(map(p.terms, |term| term[0] * exp(-term[1] * t)))) - y
        }""").bind(t=t, y=1 + 2 * np.exp(-0.5 * t) + 3 * np.exp(-4 * t))
    flat = residuals.flat(Mixture(0.0, np.array([[1, 1], [1, 3]])))
    found = flat.unflatten(least_squares(flat, flat.x0, flat.jacobian, xtol=1e-14).x)
    assert_allclose([found.offset, *found.terms.ravel()], [1, 2, 0.5, 3, 4], rtol=1e-6)


def test_solve_ivp_takes_the_jacobian_of_a_stiff_system() -> None:
    vector = gradlift.compile("fn main(data t: real, y: [real], data k: real) -> [real] { [k * (y[1] - y[0]), -y[1]] }")
    struct = gradlift.compile("""
        struct S { fast: real, slow: real }
        fn main(data t: real, s: S, data k: real) -> S { S { fast: k * (s.slow - s.fast), slow: -s.slow } }""")
    for f, args in [(vector, (1e6,)), (vector.bind(k=1e6), None), (struct.flat({"fast": 0, "slow": 1}), (1e6,))]:
        solution = solve_ivp(f, (0, 1), [0, 1], "Radau", jac=f.jacobian, args=args, rtol=1e-8, atol=1e-10)
        assert solution.njev > 0
        assert_allclose(solution.y[:, -1], np.exp(-1) * np.array([1e6 / (1e6 - 1), 1]), rtol=1e-7)


def test_flat_and_structured_calls_take_turns() -> None:
    f = gradlift.compile("fn main(k: real, v: [real]) -> real { k * sum(v) }")
    assert [f(2, [1, 1]), f(np.array([2.0, 1, 1, 1])), f(3, [1]), f([2, 5])] == [4, 6, 3, 10]
