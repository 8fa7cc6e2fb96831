import os
import signal
import threading
from collections.abc import Iterator

import numpy as np
import pytest

import gradlift

LOSS = "fn loss(w: [real], data xs: [[real]], data ys: [real]) -> real { let r = matvec(xs, w) - ys; dot(r, r) }"


@pytest.fixture(scope="session")
def loss() -> gradlift.Function:
    return gradlift.compile(LOSS)


@pytest.fixture
def xs() -> np.ndarray:
    """Whole numbers, so that every dtype holds them and every order of a sum agrees."""
    return np.random.default_rng(1).integers(0, 9, (12, 3)).astype(float)


@pytest.fixture
def ys() -> np.ndarray:
    return np.arange(12.0)


@pytest.fixture
def w() -> np.ndarray:
    return np.array([0.5, -1.0, 2.0])


@pytest.fixture
def ctrl_c() -> Iterator[threading.Timer]:
    """Its timer is a Python thread, so the signal comes only if the call has released the GIL."""
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, old)
