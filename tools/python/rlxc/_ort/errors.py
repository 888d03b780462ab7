"""ONNX Runtime's exception classes. Each is also the error of rlxc's that means the same."""

import re

from rlxc._errors import CancelledError, CompileError, Error, InputError, TimedOutError


class Fail(Error):
    pass


class InvalidArgument(InputError):
    pass


class NoSuchFile(FileNotFoundError):
    pass


class InvalidProtobuf(CompileError):
    pass


class InvalidGraph(CompileError):
    pass


class NotImplemented(CompileError):
    pass


# Nothing raises these. Applications name them in their handlers.
class EPFail(Error):
    pass


class EngineError(Error):
    pass


class ModelLoaded(Error):
    pass


class NoModel(Error):
    pass


class NotFound(Error):
    pass


class RuntimeException(Error):
    pass


class _Cancelled(Fail, CancelledError):
    pass


class _TimedOut(Fail, TimedOutError):
    pass


_NO_MODEL = re.compile(r"the file is (empty|truncated|damaged|not )")


def _class_for(error: Error) -> type[Error]:
    if type(error) is not CompileError:
        counterparts: dict[type[Error], type[Error]] = {
            Error: Fail,
            InputError: InvalidArgument,
            CancelledError: _Cancelled,
            TimedOutError: _TimedOut,
        }
        return counterparts.get(type(error), type(error))
    if _NO_MODEL.search(str(error)):
        return InvalidProtobuf
    return NotImplemented if "unsupported operator" in str(error) else InvalidGraph


def translated(error: Error) -> Error:
    """The same error, of a class that ONNX Runtime's callers catch too."""
    kind = _class_for(error)
    if kind is type(error):
        return error
    result = kind(*error.args)
    result._with_flags = error._with_flags
    return result.with_traceback(error.__traceback__)
