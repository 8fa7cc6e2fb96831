"""Each method, against derivatives worked out in NumPy."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradlift
from gradlift import Function

ROSENBROCK = "|x, y| (1 - x)^2 + 100 * (y - x^2)^2"


def test_reals_give_floats_and_several_give_a_tuple() -> None:
    f = gradlift.compile(ROSENBROCK)
    for _ in range(2):
        assert f(-1, 2.0) == 104
        assert f.grad(-1.0, 2.0) == f.grad(np.float32(-1), y=np.array(2)) == (396, 200)
        assert f.value_and_grad(y=2, x=-1) == (104, (396, 200))
    assert type(gradlift.compile("|x| x^2").grad(3)) is float
    assert f.hvp(-1, 2, (1, 0)) == (402, 400)
    assert_array_equal(f.hessian(-1, 2), [[402, 400], [400, 200]])


def test_each_derivative_of_a_loss(loss: Function, xs: np.ndarray, ys: np.ndarray, w: np.ndarray) -> None:
    m, r = loss.bind(xs=xs, ys=ys), xs @ w - ys
    assert m(w) == m.value_and_grad(w)[0] == r @ r
    assert_array_equal(m.grad(w), 2 * xs.T @ r)
    assert_array_equal(m.jacobian(w), [2 * xs.T @ r])
    assert_array_equal(m.hessian(w), 2 * xs.T @ xs)
    assert_array_equal(m.hvp(w, [1, 2, 3]), 2 * xs.T @ xs @ [1, 2, 3])


def test_data_may_come_with_the_call(loss: Function, xs: np.ndarray, ys: np.ndarray, w: np.ndarray) -> None:
    for rows in (12, 5, 0, 12):
        r = xs[:rows] @ w - ys[:rows]
        assert loss(w, xs[:rows], ys[:rows]) == loss(w, ys=ys[:rows], xs=xs[:rows]) == r @ r
    assert loss.bind(xs=xs)(w, ys) == r @ r
    assert_array_equal(loss.hvp(w, w, xs, ys), 2 * xs.T @ xs @ w)
    assert xs.flags.writeable


def test_binding_makes_a_new_function(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    first = loss.bind(xs=xs, ys=ys)
    second = first.bind(ys=2 * ys)
    assert (first(np.zeros(3)), second(np.zeros(3))) == (ys @ ys, 4 * ys @ ys)
    assert repr(loss.bind(xs=xs)) == "<gradlift.Function (w: [real], data ys: [real]) -> real>"


def test_a_bound_parameter_is_held_fixed() -> None:
    f = gradlift.compile("|a, b, c| a * b^2 * c^3")
    assert f.bind(b=3).parameters == ("a", "c")
    assert f.bind(b=3).value_and_grad(2, 1) == (18, (9, 54))
    assert f.bind(b=3).bind(a=2, b=1).grad(1) == 6
    assert f.grad(2, 3, 1) == (9, 12, 54)


def test_a_jacobian_follows_the_length_of_the_result() -> None:
    f = gradlift.compile("fn main(x: [real], n: int) -> [real] { build(n, |i| x[0]^i * x[1]) }")
    for n in (3, 1, 0, 5):
        i = np.arange(n)
        assert_array_equal(f([2, 3], n), 3 * 2.0**i)
        assert_array_equal(f.jacobian([2, 3], n), np.c_[3 * i * 2.0 ** (i - 1), 2.0**i])


def test_results_of_any_type() -> None:
    source = """
        struct Summary { best: int, table: [[real]], ragged: [[int]], flags: [bool] }
        enum Tree { Leaf, Node(Tree, real) }
        fn main(x: real) -> (Summary, Tree, Option<real>, Option<Option<int>>, ()) {
            (Summary { best: 2, table: [[x, 2], [3, 4]], ragged: [[1], [2, 3]], flags: [true] },
             Node(Leaf, x), Some(x), Some(None), ())
        }"""
    summary, *others = gradlift.compile(source)(7)
    assert others == [{"Node": ("Leaf", 7)}, 7, {"Some": None}, ()]
    assert (summary["best"], summary["flags"], summary["table"].tolist()) == (2, [True], [[7, 2], [3, 4]])
    assert [row.tolist() for row in summary["ragged"]] == [[1], [2, 3]]
    assert gradlift.compile("fn main(n: int) -> int { n * n }")(12) == 144


def test_shapes_may_change_from_call_to_call() -> None:
    f = gradlift.compile("fn main(m: [[real]], v: [real]) -> real { sum(matvec(m, v)) }")
    for shape in [(2, 3), (2, 3), (3, 2), (1, 6), (0, 2), (2, 3)]:
        m, v = np.random.default_rng(0).random(shape), np.arange(float(shape[1]))
        by_m, by_v = f.grad(m, v)
        assert_array_equal(by_m, np.broadcast_to(v, shape), strict=True)
        assert_allclose(by_v, m.sum(axis=0))
    assert_array_equal(f.hvp(m, v, (np.ones((2, 3)), np.zeros(3)))[1], [2, 2, 2])
    with pytest.raises(gradlift.InputError, match="structure"):
        f.hvp(m, v, (np.ones((3, 2)), np.zeros(3)))


def test_one_matrix_is_not_mistaken_for_its_transpose() -> None:
    f = gradlift.compile("fn main(m: [[real]]) -> real { sum(m[0]) }")
    m = np.arange(6.0).reshape(2, 3)
    assert [f(m), f(m), f(m.reshape(3, 2)), f(m.T), f(np.asfortranarray(m))] == [3, 3, 1, 3, 3]


def test_a_gradient_is_not_overwritten_by_the_next(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    m = loss.bind(xs=xs, ys=ys)
    first = m.grad(np.zeros(3))
    m.grad(np.ones(3))
    assert_array_equal(first, -2 * xs.T @ ys)


def test_load_names_the_entry_and_reads_any_line_ending(tmp_path: Path) -> None:
    path = tmp_path / "powers.gl"
    path.write_bytes("\ufefffn square(x: real) -> real { x^2 }\r\nfn cube(x: real) -> real { x^3 }\r\n".encode())
    assert (gradlift.load(path)(2), gradlift.load(str(path), entry="square")(2)) == (8, 4)
