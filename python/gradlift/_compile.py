"""From source text to a function."""

import os
from pathlib import Path
from typing import Any

from gradlift._errors import CompileError
from gradlift._native import Function


def compile(
    source: str,
    *,
    entry: str | None = None,
    file: str = "<source>",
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
        threads: The most threads that one call may use. By default a large loop uses every idle core.
        timeout: The seconds that one call may take.
        max_memory: The bytes that one call may allocate. By default, 4 GiB.
        max_stack: The bytes of stack for a recursive program. By default, 1 GiB.

    Raises:
        CompileError: The program is not well formed.
    """
    limits = {"threads": threads, "timeout": timeout, "max_memory": max_memory, "max_stack": max_stack}
    return Function({"source": source, "entry": entry, "file": file, **limits})


def load(path: str | os.PathLike[str], **options: Any) -> Function:
    """Compiles the program in a file. The options are those of `compile`."""
    try:
        source = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CompileError(f"{path} is not UTF-8: save it in that encoding") from error
    return compile(source, **{"file": os.fspath(path), **options})
