from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A name, a type, each dimension's name and bounds, and whether it is optional.
_Tensor: TypeAlias = tuple[str, np.dtype[Any], list[tuple[str, int, int]], bool]
_Callables: TypeAlias = dict[str, Callable[..., Any]]

def version() -> str: ...
def memory_file() -> int:
    """The descriptor of a new file that lies on no disk. Not every Python has os.memfd_create."""

MOST_CACHE_BYTES: int

def cache_folder() -> bytes:
    """The one that the environment chooses. Empty where it turns the cache off."""

def make_room(folder: bytes, most_bytes: int, /) -> None: ...
def from_dlpack(capsule: object, is_written: bool, /) -> NDArray[Any] | DeviceArray: ...

class DeviceArray:
    @property
    def dtype(self) -> np.dtype[Any]: ...

class Plan:
    def __init__(self, content: bytes, /) -> None: ...
    @staticmethod
    def load(path: bytes, /) -> Plan: ...
    def content(self) -> NDArray[np.uint8]: ...
    def verify_weights(self) -> None: ...
    def inputs(self) -> list[_Tensor]: ...
    def outputs(self) -> list[_Tensor]: ...
    def metadata(self) -> dict[str, str]: ...
    def target(self) -> str: ...
    def has_cache(self) -> bool: ...
    def has_state(self) -> bool: ...
    def has_native_code(self) -> bool: ...
    def hooks(self) -> list[str]: ...
    def infeeds(self) -> list[str]: ...
    def outfeeds(self) -> list[str]: ...

class Threads:
    def __init__(self, count: int, /) -> None: ...

class Session:
    def __init__(
        self,
        plan: Plan,
        threads: Threads,
        timeout: float,
        device: int,
        verify_weights: bool,
        functions: _Callables,
        plugins: Sequence[str],
        native_policy: int,
        stream_and_owner: tuple[int, object],
        /,
    ) -> None: ...
    def try_run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None,
        targets: Mapping[str, object] | None,
        hooks: _Callables,
        functions: _Callables,
        /,
    ) -> dict[str, NDArray[Any]] | None:
        """The outputs, or None if the session is in another run."""

    def cancel(self, hooks: _Callables | None, /) -> bool:
        """Whether a run was cancelled. With `hooks`, only one that was lent that very object is."""

    def native_state(self) -> int: ...
    def cancel_next(self) -> None: ...
    def set_seed(self, seed: int, /) -> None:
        """Takes effect when the next run starts."""

    def reset_state(self) -> None: ...
    def save_state(self) -> bytes: ...
    def restore_state(self, saved: bytes, /) -> None: ...
    def push(self, name: str, chunk: NDArray[Any], timeout: float, /) -> bool:
        """The chunk must be dense. False if the run ended before there was room."""

    def close(self, name: str, /) -> None: ...
    def pop(self, name: str, timeout: float, /) -> NDArray[Any] | None:
        """None after a run's last chunk. One thread at a time may pop a stream."""

class Profile:
    def __init__(self, plan: Plan, most_events: int, /) -> None: ...
    def watch(self, session: Session, /) -> None:
        """Records its later runs. The session must be of that plan."""

    @staticmethod
    def stop_watching(session: Session, /) -> None: ...
    def take(self) -> list[tuple[str, str, str, int, int, int]]:
        """Each thunk's node, operator, kind, start and duration in nanoseconds, and thread."""
