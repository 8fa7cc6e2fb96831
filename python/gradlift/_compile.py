"""From source text to a function."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gradlift._errors import CompileError, InputError
from gradlift._native import Function


def compile(
    source: str,
    *,
    entry: str | None = None,
    file: str = "<source>",
    modules: Mapping[str, str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    host: Mapping[str, Callable[..., Any]] | None = None,
    slopes: Mapping[str, Callable[..., Any]] | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    max_memory: int | None = None,
    max_stack: int | None = None,
) -> Function:
    """Compiles a program.

    Args:
        source: The program's text.
        entry: The function to compile. By default it is a trailing closure, else `main`, else the last function.
        file: What messages call the source.
        modules: The source of each `mod name;`, by its name.
        folder: Where to read the other modules from. By default no file is read.
        host: A function for each `extern fn`. It must give the same result for the same arguments.
        slopes: For an `extern fn` with no rule, a function of the same arguments that gives its Jacobian.
        threads: The most threads that one call may use. By default a large loop uses every idle core.
        timeout: The seconds that one call may take.
        max_memory: The bytes that one call may allocate. By default, 4 GiB.
        max_stack: The bytes of stack for a recursive program. By default, 1 GiB.

    Raises:
        CompileError: The program is not well formed.
    """
    supplied = {"host": dict(host or {}), "slopes": dict(slopes or {})}
    for name, function in (*supplied["host"].items(), *supplied["slopes"].items()):
        if not callable(function):
            raise InputError(f"what is given for `{name}` cannot be called")
    limits = {"threads": threads, "timeout": timeout, "max_memory": max_memory, "max_stack": max_stack}
    files = {"source": source, "file": file, "modules": dict(modules or {}), "folder": folder}
    return Function({**files, "entry": entry, **supplied, **limits})


def load(path: str | os.PathLike[str], **options: Any) -> Function:
    """Compiles the program in a file, with the modules beside it. The options are those of `compile`."""
    try:
        source = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CompileError(f"{path} is not UTF-8: save it in that encoding") from error
    return compile(source, **{"file": os.fspath(path), "folder": Path(path).parent, **options})
