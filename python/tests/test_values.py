"""The ways to give a value, and what becomes of an array that is bound."""

import collections
import dataclasses
import enum
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gradlift
from gradlift import Function


def unaligned(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


SPELLINGS: dict[str, Callable[[np.ndarray], Any]] = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "rows": list,
    "tuple": tuple,
    "masked": np.ma.masked_array,
    "memoryview": lambda a: memoryview(a) if a.ndim == 1 else a,
    "pandas": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(a, index=range(len(a), 0, -1)),
    "nullable": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(a).astype("Int64"),
    **{str(dtype): lambda a, dtype=dtype: a.astype(dtype) for dtype in ("f4", "f2", ">f8", "i8", "i1", "u8", "O", "g")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same(spelling: str, loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    spell, w = SPELLINGS[spelling], np.array([1.0, 2.0, 3.0])
    assert_array_equal(loss.bind(xs=spell(xs), ys=spell(ys)).grad(spell(w)), 2 * xs.T @ (xs @ w - ys), strict=True)
    pick = gradlift.compile("fn main(m: [[real]], data rows: [int]) -> real { sum(map(rows, |i| m[i][0])) }")
    assert pick(spell(xs), spell(ys)) == xs[:, 0].sum()


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weights: np.ndarray
    scale: float
    power: int
    label: str = "unused"

    def __post_init__(self) -> None:
        assert self.scale > 0


Named = collections.namedtuple("Named", "scale power weights")
LAYERS = """
    struct Layer { weights: [[real]], scale: real, power: int }
    fn main(layers: [Layer]) -> real { sum(map(layers, |l| -l.scale^l.power * sum(map(l.weights, |row| sum(row))))) }"""


@pytest.mark.parametrize("make", [Layer, Named, dict])
def test_a_gradient_has_its_arguments_structure(make: Any) -> None:
    f = gradlift.compile(LAYERS)
    for power in (2, 2, 3):
        gradient = f.grad([make(weights=np.ones((2, 3)), scale=2.0, power=power)])
        assert type(gradient) is list and type(gradient[0]) is make
        get = gradient[0].get if make is dict else gradient[0].__getattribute__
        assert (get("scale"), get("power")) == (-6 * power * 2 ** (power - 1), 0)
        assert_array_equal(get("weights"), np.full((2, 3), -(2.0**power)), strict=True)


def test_ragged_rows_tuples_and_variants() -> None:
    f = gradlift.compile("""
        enum Shape { Dot, Disc(real), Box(real, real) }
        fn main(rows: [[real]], shapes: [Shape], extra: Option<real>) -> real {
            let area = |s| match s { Dot => 0, Disc(r) => r^2, Box(a, b) => a * b };
            sum(map(rows, |r| dot(r, r))) + sum(map(shapes, area)) + match extra { Some(x) => 7 * x, None => 0 }
        }""")
    dot = enum.Enum("Shape", "Dot").Dot
    rows, shapes, extra = f.grad([[1], [2, 3]], (dot, {"Disc": 3}, {"Box": (2, 5)}), 1)
    assert ([row.tolist() for row in rows], shapes, extra) == ([[2], [4, 6]], ("Dot", {"Disc": 6}, {"Box": (5, 2)}), 7)
    assert f.grad([], [{"Box": [1, 2]}])[1:] == ([{"Box": [2, 1]}], None)


def test_a_data_frame_is_columns_rows_or_a_table() -> None:
    frame = pd.DataFrame({"t": [1, 2, 3], "y": [0.5, 1.0, 4.0], "note": pd.to_datetime(["2020-01-01"] * 3)})
    columns = gradlift.compile("fn main(k: real, data t: [real], data y: [real]) -> real { k * dot(t, y) }")
    struct = gradlift.compile(
        "struct T { t: [real], y: [real] }  fn main(k: real, data d: T) -> real { k * dot(d.t, d.y) }"
    )
    rows = gradlift.compile(
        "struct R { t: int, y: real }  fn main(k: real, data d: [R]) -> real { k * sum(map(d, |r| real(r.t) * r.y)) }"
    )
    pairs = gradlift.compile(
        "fn main(k: real, data d: [(int, real)]) -> real { k * sum(map(d, |(t, y)| real(t) * y)) }"
    )
    records = frame[["t", "y"]].to_records(index=False)
    for table in (frame, records):
        assert columns.bind(table)(2) == struct(2, table) == rows(2, table) == 29
    assert pairs(2, frame[["t", "y"]]) == pairs(2, records) == 29


def test_contiguous_reals_are_not_copied() -> None:
    xs = np.ones((3, 4))
    early_view = xs[:]
    m = gradlift.compile("fn main(w: real, data xs: [[real]]) -> real { xs[int(w)][int(w)] }").bind(xs=xs)
    assert m(2) == 1
    # The manual forbids this write, which only shared memory lets through.
    early_view[2, 2] = 7
    assert m(2) == 7


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_bound_array_is_read_only_until_its_last_function_goes(loss: Function, xs: np.ndarray, dtype: str) -> None:
    xs = xs.astype(dtype)
    batch = xs[2:5]
    first, second = loss.bind(xs=batch), loss.bind(xs=xs)
    for array in (batch, xs, xs[1:]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(ValueError, match="resize"):
        xs.resize(10**6, refcheck=False)
    del first
    assert not xs.flags.writeable
    del second
    xs[0] = batch[0] = 1


def test_an_array_that_was_read_only_stays_so(loss: Function, xs: np.ndarray) -> None:
    xs.flags.writeable = False
    loss.bind(xs=xs)
    assert not xs.flags.writeable


def test_a_bound_array_outlives_its_name(loss: Function) -> None:
    m = loss.bind(xs=np.ones((100_000, 1)), ys=np.zeros(100_000, "f4"))
    gc.collect()
    litter = [np.full(100_000, np.nan) for _ in range(4)]
    assert m([2]) == 400_000 and litter


def test_lists_and_frames_are_copied(loss: Function) -> None:
    xs, frame = [[1.0], [2.0]], pd.DataFrame({"y": [0.0, 0.0]})
    m, of_view = loss.bind(xs=xs, ys=frame["y"]), loss.bind(xs=xs, ys=frame["y"].to_numpy())
    xs[0][0] = frame.loc[0, "y"] = 9.0
    assert m([1]) == of_view([1]) == 5


@pytest.mark.parametrize(
    ("ys", "reason"),
    [
        (np.ma.masked_invalid([1, np.nan]), "masked"),
        (np.array([1j, 2]), "complex"),
        (np.array(["2020-01-01"], "M8[ns]"), "datetime"),
        (np.ones((2, 1)), r"`ys\[0\]`: expected `real`, found an array"),
        (np.array(1.0), r"expected `\[real\]`"),
        (np.array(None), "found null"),
        ([1, None], r"`ys\[1\]`"),
        (pd.Series([1, pd.NA], dtype=object), r"`ys\[1\]`.*NAType"),
        (pd.Series(["1", "2"]), "found the string"),
        ({1.0, 2.0}, "set"),
        (b"12", "bytes"),
        ([10**400], "too large"),
    ],
)
def test_what_is_not_numbers_is_refused(loss: Function, ys: Any, reason: str) -> None:
    with pytest.raises(gradlift.InputError, match=reason):
        loss.bind(ys=ys)


@pytest.mark.parametrize("n", [[1.5], np.array([1.5]), [2**63], np.array([2**63], "u8")])
def test_an_int_is_never_rounded(n: Any) -> None:
    with pytest.raises(gradlift.InputError, match="expected `int`"):
        gradlift.compile("fn main(n: [int]) -> int { n[0] }")(n)


def test_a_value_that_holds_itself_is_refused() -> None:
    f = gradlift.compile("enum Chain { End(real), Link(Chain) }  fn main(c: Chain) -> real { 1 }")
    chain: dict[str, Any] = {}
    chain["Link"] = chain
    with pytest.raises(gradlift.LimitError, match="nested deeper"):
        f(chain)
