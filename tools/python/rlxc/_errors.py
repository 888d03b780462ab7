"""What the package raises and warns of. The extension finds these classes by name."""


class Error(RuntimeError):
    """A model, a plan or a run is at fault. The message names the cause."""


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
