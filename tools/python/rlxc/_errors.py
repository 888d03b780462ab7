"""What the package raises and warns of. The extension finds these classes by name."""

from collections.abc import Collection

from rlxc._keywords import in_keywords


class Error(RuntimeError):
    """A model, a plan or a run is at fault. The message names the cause."""

    _with_flags: str | None = None

    @classmethod
    def _from_program(cls, message: str, kept: Collection[str] = ()) -> "Error":
        """For a message of the compiler's or the runtime's, which names flags."""
        error = cls(in_keywords(message, kept))
        error._with_flags = message
        return error


def with_flags(error: Exception) -> str:
    """The message as a program would give it."""
    return getattr(error, "_with_flags", None) or str(error)


class CompileError(Error):
    """The compiler refused a model or its options."""


class InputError(Error, ValueError):
    """An argument has the wrong name, type or shape."""


class CancelledError(Error):
    """The run was cancelled, or the run at the other end of a stream failed."""


class TimedOutError(Error, TimeoutError):
    """A run, or a wait for a stream, took longer than its limit."""


class CompileWarning(UserWarning):
    """A notice of the compiler's."""


# Tracebacks then show the names by which these are caught.
for _class in Error, *Error.__subclasses__(), CompileWarning:
    _class.__module__ = "rlxc"
