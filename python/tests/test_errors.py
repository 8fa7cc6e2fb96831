import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import gradlift
from gradlift import Function


def test_an_error_shows_its_line_and_pickles() -> None:
    with pytest.raises(gradlift.CompileError) as caught:
        gradlift.compile("fn main(x: real) -> real {\n    x + why\n}", file="model.gl")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (type(error), error.line, error.column) == (gradlift.CompileError, 2, 9)
        assert str(error).startswith(f"model.gl:2:9: error: {error.message}") and "x + why" in str(error)


@pytest.mark.parametrize(
    ("body", "options", "kind"),
    [
        ('assert(x < 0, "too large"); x', {}, gradlift.AssertError),
        ("[x][max(int(x), 0)]", {}, gradlift.RunError),
        ("let mut y = x; while y > 0 { y += 1; } y", {"timeout": 0.02}, gradlift.LimitError),
        ("if x > 0 { sin(main(x + 1)) } else { x }", {"max_stack": 1 << 20}, gradlift.LimitError),
        ("if x > 0 { sort(build(int(x) * 1000000, |i| x))[0] } else { x }", {"max_memory": 10**6}, gradlift.LimitError),
    ],
)
def test_a_function_works_after_an_error(body: str, options: dict[str, Any], kind: type[gradlift.Error]) -> None:
    f = gradlift.compile(f"fn main(x: real) -> real {{ {body} }}", **options)
    for call in (f, f.grad):
        with pytest.raises(kind):
            call(1.0)
    assert f.value_and_grad(-1.0) == (-1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f([1]), "`xs`: it is missing"),
        (lambda f: f(xs=[[1]], ys=[1]), "`w`: it is missing"),
        (lambda f: f([1], [[1]], [1], 2), r"4 positional arguments.*\(w, xs, ys\)"),
        (lambda f: f.bind(yz=[1]), "no parameter named `yz`"),
        (lambda f: f.bind([1]), "expected a dict"),
        (lambda f: f.bind(ys=[1])([1], xs=[[1]], ys=[2]), "already has a value"),
        (lambda f: f(np.ones((1, 1)), [[1]], [1]), r"`w\[0\]`"),
        (lambda f: f.hvp([1], [1, 2], [[1]], [1]), "direction"),
        (lambda f: f.hvp(), "direction"),
        (lambda f: f.x0, "flat"),
        (lambda f: f.flat(), r"a value for each of \(w\)"),
        (lambda f: f.flat([1]).unflatten([1, 2]), "length 2"),
    ],
)
def test_a_call_that_does_not_fit(loss: Function, call: Callable[[Function], Any], message: str) -> None:
    with pytest.raises(gradlift.InputError, match=message):
        call(loss)


def test_a_gradient_needs_a_real() -> None:
    with pytest.raises(gradlift.CompileError, match="needs a real result"):
        gradlift.compile("|x| [x, x]").grad(1.0)
