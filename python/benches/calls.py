"""What a call costs from Python, on programs that themselves take a few nanoseconds."""

import timeit

import numpy as np

import gradlift

NAMES = {
    "rosenbrock": gradlift.compile("|x, y| (1 - x)^2 + 100 * (y - x^2)^2"),
    "looping": gradlift.compile("|x, y| { let mut z = x; while z < y { z *= 2; } z }"),
    "bound": gradlift.compile("fn main(w: [real], data c: [real]) -> real { dot(w * w, c) }").bind(c=[1, 2]),
    "record": gradlift.compile("struct P { a: real, b: [real] }  fn main(p: P) -> real { p.a * sum(p.b) }"),
    "hosted": gradlift.compile("extern fn g(x: real) -> real;  |x| g(x)", host={"g": abs}),
    "w": np.ones(2),
    "p": {"a": 1.0, "b": np.ones(2)},
}
CALLS = [
    "rosenbrock(-1.0, 2.0)",
    "rosenbrock.value_and_grad(-1.0, 2.0)",
    "looping.value_and_grad(1.0, 3.0)",
    "bound(w)",
    "bound.value_and_grad(w)",
    "record.value_and_grad(p)",
    "hosted(1.0)",
]

if __name__ == "__main__":
    for call in CALLS:
        print(f"{min(timeit.repeat(call, globals=NAMES, number=200, repeat=100)) / 200 * 1e9:8.0f} ns  {call}")
