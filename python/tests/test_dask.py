"""Shards on a cluster of processes on this machine."""

import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from scipy.optimize import minimize

import gradlift
from gradlift import Function
from gradlift.dask import Sharded


@pytest.fixture(scope="module")
def client() -> Iterator[Client]:
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


def shard(seed: int) -> dict[str, np.ndarray]:
    xs = np.random.default_rng(seed).random((20_000, 3))
    return {"xs": xs, "ys": xs @ [1.0, 2.0, 3.0]}


def in_order(loss: Function, count: int, w: np.ndarray) -> np.ndarray:
    return sum(loss.bind(shard(seed)).grad(w) for seed in range(count))


def test_only_parameters_and_gradients_travel(client: Client, loss: Function, w: np.ndarray) -> None:
    total = Sharded(loss, [shard(0), shard(1), *(dask.delayed(shard)(seed) for seed in range(2, 5))])
    assert_array_equal(total.grad(w), in_order(loss, 5, w))

    def state(dask_worker: Any) -> tuple[int, int, set[str]]:
        bound = {key for key, value in dask_worker.data.items() if isinstance(value, Function)}
        return len(gradlift._stored._recent), dask_worker.state.transfer_incoming_count_total, bound

    before = client.run(state)
    assert minimize(total.value_and_grad, w, jac=True).x == pytest.approx([1, 2, 3])
    assert client.run(state) == before
    assert sorted((compiled, len(bound)) for compiled, _, bound in before.values()) == [(1, 2), (1, 3)]


def test_structured_gradients_add_and_errors_come_back(client: Client) -> None:
    f = gradlift.compile("""
        struct P { a: real, b: [real] }
        fn main(p: P, k: Option<real>, data x: real) -> real { assert(p.a > 0, "sign"); x * p.a * sum(p.b) }""")
    total = Sharded(f, [{"x": 1}, {"x": 10}], client)
    value, (by_p, by_k) = total.value_and_grad({"a": 2, "b": [1, 2]}, None)
    assert (value, by_p["a"], by_p["b"].tolist(), by_k) == (66, 33, [22, 22], None)
    with pytest.raises(gradlift.AssertError, match="sign"):
        total({"a": -1, "b": []}, None)


@pytest.mark.parametrize("during_a_call", [False, True])
def test_a_worker_dies(client: Client, loss: Function, w: np.ndarray, during_a_call: bool) -> None:
    client.wait_for_workers(2)
    total = Sharded(loss, [shard(0), shard(1), dask.delayed(shard)(2), dask.delayed(shard)(3)])
    total(w)
    victim = min(client.run(os.getpid).values())
    if during_a_call:
        os.kill(victim, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, (victim, signal.SIGKILL)).start()
    else:
        os.kill(victim, signal.SIGKILL)
    assert_array_equal(total.grad(w), in_order(loss, 4, w))
    assert victim not in client.run(os.getpid).values()
