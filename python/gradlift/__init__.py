"""Native gradients of programs with closures, recursion, loops and arrays.

>>> import gradlift
>>> f = gradlift.compile("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")
>>> f.value_and_grad(-1.0, 2.0)
(104.0, (396.0, 200.0))
"""

from gradlift._compile import compile, load
from gradlift._errors import AssertError, CompileError, Error, InputError, InternalError, LimitError, RunError
from gradlift._native import Function, __version__

__all__ = [
    "AssertError",
    "CompileError",
    "Error",
    "Function",
    "InputError",
    "InternalError",
    "LimitError",
    "RunError",
    "__version__",
    "compile",
    "load",
]
