"""Threads, Ctrl-C and other processes."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradlift
from gradlift import Function

ENDLESS = "fn main(mut x: real) -> real { while x > 0 { x = 2 + sin(x); } x }"
ENDLESS_IN_BLOCKS = """
    fn spin(mut x: real) -> real { while x > 0 { x = 2 + sin(x); } x }
    fn main(x: real) -> real { sum(build(1000000, |i| spin(x * real(i + 1)))) }"""


def test_threads_share_one_function(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    m, points = loss.bind(xs=xs), [np.array([k, 1.0, -k]) for k in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        gradients = list(pool.map(lambda w: m.grad(w, ys=w[0] * ys), points))
    assert_array_equal(gradients, [2 * xs.T @ (xs @ w - w[0] * ys) for w in points])


@pytest.mark.parametrize("source", [ENDLESS, ENDLESS_IN_BLOCKS])
def test_ctrl_c_stops_a_call(source: str, ctrl_c: threading.Timer) -> None:
    f = gradlift.compile(source, timeout=30)
    before = f(-1.0)
    ctrl_c.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        f(1.0)
    assert caught.value.__context__ is None and f(-1.0) == before


def test_a_handler_that_raises_nothing_leaves_the_call_going(ctrl_c: threading.Timer) -> None:
    f, seen = gradlift.compile(ENDLESS, timeout=1.5), []
    f(-1.0)
    signal.signal(signal.SIGINT, lambda *_: seen.append("SIGINT"))
    ctrl_c.start()
    with pytest.raises(gradlift.LimitError, match="out of time"):
        f(1.0)
    assert seen == ["SIGINT"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_of_processes(method: str, loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    m, points = loss.bind(xs=np.tile(xs, (20_000, 1)), ys=np.tile(ys, 20_000)), list(np.eye(3))
    expected = [m.grad(w) for w in points]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_array_equal(pool.map_async(m.grad, points).get(60), expected)
        with pytest.raises(gradlift.RunError, match="lengths"):
            pool.apply_async(m, ([1],)).get(60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_other_threads_call_and_compile(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    m, stop = loss.bind(xs=xs, ys=ys), threading.Event()

    def busy() -> None:
        while not stop.is_set():
            m.grad(np.ones(3))
            gradlift.compile("|x| sin(x)").hessian(1.0)

    def child() -> None:
        assert m(np.zeros(3)) == ys @ ys and gradlift.compile("|x| x^2").grad(3) == 6

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(busy) for _ in range(2)]
        children = [multiprocessing.get_context("fork").Process(target=child, daemon=True) for _ in range(10)]
        for process in children:
            process.start()
            process.join(30)
        stop.set()
    assert [process.exitcode for process in children] == [0] * 10 and not any(each.result() for each in workers)
