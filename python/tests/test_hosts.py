import math
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import gradlift

BESSEL = """
    #[derivative(bessel_rule)]
    extern fn bessel(n: int, x: real) -> real;
    fn bessel_rule(n: int, x: real, dn: int, dx: real) -> real { (bessel(n - 1, x) - bessel(n + 1, x)) / 2 * dx }
    fn main(xs: [real]) -> real { sum(map(xs, |x| bessel(1, x))) }"""


def test_a_rule_gives_every_order() -> None:
    f, xs = gradlift.compile(BESSEL, host={"bessel": special.jv}), np.linspace(0.5, 9, 20)
    for each in (f, pickle.loads(pickle.dumps(f))):
        assert each(xs) == pytest.approx(special.j1(xs).sum())
        assert_allclose(each.grad(xs), special.jvp(1, xs))
        assert_allclose(each.hessian(xs), np.diag(special.jvp(1, xs, 2)))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(f.grad, [xs] * 40)), [f.grad(xs)] * 40)


def test_slopes_give_the_first() -> None:
    f = gradlift.compile(
        "extern fn scale(k: real, v: [real]) -> [real];  fn main(k: real, v: [real]) -> [real] { scale(k^2, v) }",
        host={"scale": lambda k, v: k * v},
        slopes={"scale": lambda k, v: np.c_[v, k * np.eye(len(v))]},
    )
    assert_array_equal(f.jacobian(3, [1, 2]), [[6, 9, 0], [12, 0, 9]])
    g = gradlift.compile("extern fn g(x: real) -> real;  |x| g(x)", host={"g": math.sin}, slopes={"g": math.cos})
    assert g.value_and_grad(1) == (math.sin(1), math.cos(1))
    with pytest.raises(gradlift.CompileError, match="`g` has no second derivative"):
        g.hessian(1)


def test_structured_arguments_and_results() -> None:
    source = """
        struct Material { density: real, grades: [int] }
        extern fn look_up(key: (int, bool), table: [[real]]) -> Option<Material>;
        fn main(n: int, data table: [[real]]) -> Option<Material> { look_up((n, true), table) }"""

    def look_up(key: tuple[int, bool], table: np.ndarray) -> dict[str, Any] | None:
        return {"density": table[key[0], 1], "grades": range(key[0])} if key[0] < len(table) else None

    f = gradlift.compile(source, host={"look_up": look_up}).bind(table=[[1, 2], [3, 4]])
    assert (f(1)["density"], f(1)["grades"].tolist(), f(2)) == (4, [0], None)


def test_an_exception_reaches_the_caller() -> None:
    f = gradlift.compile("extern fn g(x: real) -> real;\n|x| g(x) + 1", host={"g": math.sqrt})
    with pytest.raises(ValueError, match="domain|nonnegative") as caught:
        f(-1)
    assert not isinstance(caught.value, gradlift.Error) and "`g` failed" in caught.value.__notes__[0]
    assert f(4) == 3


@pytest.mark.parametrize(
    ("supplied", "kind", "message"),
    [
        ({}, gradlift.CompileError, "`g` is not supplied"),
        ({"host": {"g": 1}}, gradlift.InputError, "`g` cannot be called"),
        ({"host": {"g": abs}}, gradlift.CompileError, "`g` has no derivative"),
        ({"host": {"g": str}, "slopes": {"g": abs}}, gradlift.RunError, "its `result`: expected `real`"),
        ({"host": {"g": abs}, "slopes": {"g": lambda x: (1, 2)}}, gradlift.RunError, "gave 2 slopes"),
        ({"host": {"g": abs}, "slopes": {"g": lambda x: None}}, gradlift.InputError, "slopes"),
    ],
)
def test_a_host_that_does_not_fit(supplied: dict[str, Any], kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        gradlift.compile("extern fn g(x: real) -> real;  |x| g(x)", **supplied).grad(1)


def test_a_host_function_may_call_its_own_program() -> None:
    source = (
        "extern fn again(n: int) -> [int];  fn main(n: int) -> [int] { if n == 0 { [] } else { push(again(n), n) } }"
    )
    f = gradlift.compile(source, host={"again": lambda n: f(n - 1)})
    assert f(5).tolist() == [1, 2, 3, 4, 5]


def test_a_recursive_program_calls_the_host_from_its_own_stack() -> None:
    source = "extern fn g(x: real) -> real;  fn main(n: int) -> real { if n == 0 { 0 } else { g(main(n - 1)) } }"
    assert gradlift.compile(source, host={"g": lambda x: x + 1})(50_000) == 50_000
    with pytest.raises(gradlift.LimitError, match="stack"):
        gradlift.compile(source, host={"g": lambda x: x + 1}, max_stack=1 << 16)(50_000)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_inside_a_host_function_is_not_lost() -> None:
    def g(x: float) -> float:
        signal.raise_signal(signal.SIGINT)
        return x

    with pytest.raises(KeyboardInterrupt):
        gradlift.compile("extern fn g(x: real) -> real;  |x| g(x)", host={"g": g})(1)
