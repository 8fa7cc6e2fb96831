"""Native gradients of programs with closures, recursion, loops and arrays.

>>> import gradlift
>>> f = gradlift.compile("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")
>>> f.value_and_grad(-1.0, 2.0)
(104.0, (396.0, 200.0))
"""

from gradlift._compile import compile, load
from gradlift._drivers import fit, minimize, sample
from gradlift._errors import (
    AssertError,
    CompileError,
    Error,
    InputError,
    InternalError,
    LimitError,
    ResultWarning,
    RunError,
)
from gradlift._native import Function, __version__
from gradlift._results import Fit, Minimum, Posterior

__all__ = [
    "AssertError",
    "CompileError",
    "Error",
    "Fit",
    "Function",
    "InputError",
    "InternalError",
    "LimitError",
    "Minimum",
    "Posterior",
    "ResultWarning",
    "RunError",
    "__version__",
    "compile",
    "fit",
    "load",
    "minimize",
    "sample",
]
