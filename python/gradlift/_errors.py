"""The exceptions."""


class Error(Exception):
    """An error in a program, its input or a call. It prints with the source line.

    Attributes:
        message: What went wrong, without the place.
        line: Counted from 1, if the error has a place in the source.
        column: Counted from 1, in characters.
    """

    def __init__(
        self, text: str, message: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(text)
        self.message, self.line, self.column = message or text, line, column


class CompileError(Error):
    """The source does not parse, is ill-typed or misuses a derivative."""


class InputError(Error, TypeError, ValueError):
    """An argument does not fit the entry."""


class RunError(Error):
    """A bad index or length, integer overflow, or a solver that found no answer."""


class AssertError(RunError):
    """The program's own `assert` failed."""


class LimitError(Error):
    """The program passed a limit on size, nesting, stack, memory or time."""


class InternalError(Error):
    """A bug in gradlift."""


class ResultWarning(UserWarning):
    """A reason to doubt the result of `fit`, `minimize` or `sample`."""


_BY_KIND = {
    "Syntax": CompileError,
    "Type": CompileError,
    "Input": InputError,
    "Assert": AssertError,
    "Limit": LimitError,
    "Internal": InternalError,
}

for _class in (Error, RunError, ResultWarning, *_BY_KIND.values()):
    _class.__module__ = "gradlift"


def exception(
    kind: str, text: str, message: str, line: int | None, column: int | None, from_host: BaseException | None
) -> BaseException:
    """The exception for one of the library's errors. That of a host function is its own, with a note."""
    if from_host is None:
        return _BY_KIND.get(kind, RunError)(text, message, line, column)
    # As `add_note` does, which Python 3.10 lacks.
    vars(from_host).setdefault("__notes__", []).append(text)
    return from_host
