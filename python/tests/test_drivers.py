import itertools
import os
import pickle
import signal
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import gradlift
from gradlift import Function

pytestmark = pytest.mark.filterwarnings("error::gradlift.ResultWarning")

DECAY = "y = a * exp(-b * t) + c"
NORMAL = """
    fn main(#[len(2)] mu: [real], #[lower(0)] rate: real, data centre: [real]) -> real {
        -dot(mu - centre, mu - centre) / 2 + 3 * ln(rate) - 2 * rate
    }"""


@pytest.fixture
def frame() -> pd.DataFrame:
    t = np.linspace(0, 5, 40)
    y = 3 * np.exp(-1.5 * t) + 0.5 + np.random.default_rng(1).normal(0, 0.02, 40)
    return pd.DataFrame({"t": t, "y": y, "err": 0.02 + 0.01 * t, "note": "text"})


def test_a_formula_agrees_with_scipy(frame: pd.DataFrame, tmp_path: Path) -> None:
    values, covariance = curve_fit(
        lambda t, a, b, c: a * np.exp(-b * t) + c, frame.t, frame.y, sigma=frame.err, xtol=1e-14, ftol=1e-14
    )
    frame.to_csv(tmp_path / "decay.csv", index=False)
    for found in (
        gradlift.fit(DECAY, frame, a=2, sigma="err"),
        gradlift.fit(DECAY, data=tmp_path / "decay.csv", start={"a": 2}, sigma="err"),
        gradlift.fit(DECAY, t=frame.t, y=list(frame.y), sigma=frame.err),
    ):
        assert_allclose([found["a"], found["b"], found["c"]], values, rtol=1e-6)
        assert_allclose(found.covariance, covariance, rtol=1e-4)
        assert found.errors["b"] == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-4)
        assert found.converged and found.rss == pytest.approx(found.residuals @ found.residuals)
    assert "parameter" in repr(found) and f"{found['a']:.3f}"[:4] in str(found)
    assert pickle.loads(pickle.dumps(found)).plot() == found.plot(tmp_path / "fit.svg")
    assert "<svg" in (tmp_path / "fit.svg").read_text()


def test_a_program_with_structured_parameters(frame: pd.DataFrame) -> None:
    residuals = gradlift.compile("""
        struct Line { slope: real, offset: real }
        fn main(line: Line, data t: [real], data y: [real]) -> [real] { line.slope * t + line.offset - y }""")
    slope, offset = np.polyfit(frame.t, frame.y, 1)
    for found in (gradlift.fit(residuals, frame), gradlift.fit(residuals.bind(frame), line={"slope": 0, "offset": 0})):
        assert found.values == {"line": pytest.approx({"slope": slope, "offset": offset})}
        assert found["line.slope"] == pytest.approx(slope)
        assert_allclose(residuals.bind(frame)(**found.values), found.residuals, atol=1e-12)


def test_doubts_are_warnings_and_bad_columns_are_errors(frame: pd.DataFrame) -> None:
    with pytest.warns(gradlift.ResultWarning, match="determine"):
        gradlift.fit("y = a * b * t", frame)
    with pytest.raises(gradlift.InputError, match="`note` is not numbers"):
        gradlift.fit("y = a * note", frame)
    with pytest.raises(gradlift.InputError, match="`start`"):
        gradlift.fit("y = exp(-(t / sigma)^2)", frame, sigma=2)


@pytest.mark.filterwarnings("ignore:.*bound:gradlift.ResultWarning")
def test_minimize(loss: Function, xs: np.ndarray, ys: np.ndarray) -> None:
    found = gradlift.minimize(loss, xs=xs, ys=ys, w=np.zeros(3))
    assert_allclose(found["w"], np.linalg.lstsq(xs, ys)[0], rtol=1e-6)
    assert found.value == pytest.approx(loss(found["w"], xs, ys))
    bounded = gradlift.minimize("|x, y| (x - 3)^2 + (y - x)^2", bounds={"x": (None, 1)})
    assert (bounded.values, bounded.on_bound) == (pytest.approx({"x": 1, "y": 1}), ["x"])
    assert gradlift.minimize(gradlift.compile("|x, y| (x - y)^2").bind(y=4)).values == pytest.approx({"x": 4})


def test_arviz_takes_the_draws() -> None:
    found = gradlift.sample(NORMAL, {"centre": [1, -2], "spare": "text"}, chains=2, seed=3)
    assert found["mu"].shape == (2, 1000, 2) and "mu[1]" in str(found)
    for draws in (found.draws, found.to_arviz()):
        summary = arviz.summary(draws, round_to="none")
        assert_allclose(summary["mean"], [1, -2, 2], atol=0.15)
        assert_allclose(summary["mean"], [row["mean"] for row in found.summary.values()])
    assert found.to_arviz().sample_stats["diverging"].sum() == found.divergences
    assert_array_equal(gradlift.sample(NORMAL, centre=[1, -2], chains=2, seed=3)["rate"], found["rate"])


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_keeps_the_draws_so_far() -> None:
    calls = itertools.count()

    def square(x: float) -> float:
        if next(calls) == 2000:
            os.kill(os.getpid(), signal.SIGINT)
        return x * x

    source = "extern fn square(x: real) -> real;  |x| -square(x)"
    f = gradlift.compile(source, host={"square": square}, slopes={"square": lambda x: 2 * x})
    with pytest.raises(KeyboardInterrupt) as caught:
        gradlift.sample(f, chains=1, warmup=20, draws=10**6)
    assert 0 < caught.value.result["x"].shape[1] < 10**6
