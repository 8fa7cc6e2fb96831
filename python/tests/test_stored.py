import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradlift
from gradlift import Function, _stored


def test_a_bound_function_pickles_as_source_and_data(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    rows = xs.tolist()
    m = loss.bind(xs=rows, ys=ys)
    rows[0][0] = 1e9
    stored = pickle.dumps(m)
    assert b"matvec(xs, w)" in stored and len(stored) < 1500
    for twin in (pickle.loads(stored), copy.deepcopy(m)):
        assert_array_equal(twin.grad([0, 0, 0]), -2 * xs.T @ ys)


def test_options_fixed_parameters_and_structure_survive() -> None:
    source = """
        struct P { a: real, b: [real] }
        fn f(p: P, k: real, data o: Option<(int, [bool])>) -> real {
            assert(k > 0, "k");
            k * p.a * sum(p.b) + match o { Some((n, _)) => real(n), None => 0 }
        }
        fn g(x: real) -> real { x }"""
    f = gradlift.compile(source, entry="f", file="mine.gl")
    twin = pickle.loads(pickle.dumps(f.bind(k=2, o=(5, [True])).flat({"a": 3, "b": [1, 4]})))
    assert twin(twin.x0) == 35 and twin.unflatten(twin.grad(twin.x0))["a"] == 10
    with pytest.raises(gradlift.AssertError, match="mine.gl"):
        twin.bind(k=-1)(twin.x0)


def test_modules_travel_with_the_function(tmp_path: Path) -> None:
    (tmp_path / "main.gl").write_text("mod shapes; mod given; |r| shapes::square(r) + given::ONE")
    (tmp_path / "shapes.gl").write_text("fn square(r: real) -> real { r^2 }")
    stored = pickle.dumps(gradlift.load(tmp_path / "main.gl", modules={"given": "const ONE: real = 1;"}))
    (tmp_path / "shapes.gl").unlink()
    assert pickle.loads(stored).value_and_grad(3) == (10, 6)
    with pytest.raises(gradlift.InputError, match="cannot read .*shapes.gl"):
        gradlift.load(tmp_path / "main.gl", modules={"given": ""})


def test_format_1_still_opens() -> None:
    state = {
        "recipe": {"source": "|x, data c: real| c * x^2", "file": "<source>", "entry": None},
        "bound": {"c": 3.0},
        "start": None,
    }
    assert _stored.restore(1, state).grad(1) == 6


def test_a_later_format_is_refused() -> None:
    with pytest.raises(gradlift.InputError, match="format 99"):
        _stored.restore(99, {})
