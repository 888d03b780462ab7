"""Turns what a run shows to a hook, or sends to an Outfeed, into an iterator."""

import contextlib
import queue
import sys
import threading
from collections.abc import Callable, Generator, Mapping

from rlxc._arrays import Array
from rlxc._errors import CancelledError, TimedOutError
from rlxc._sessions import Callables, Sessions

_POLL_SECONDS = 0.05


class _Run(threading.Thread):
    def __init__(self, sessions: Sessions, inputs: Mapping[str, object], hooks: Callables) -> None:
        super().__init__(name="rlxc stream", daemon=True)
        self.sessions = sessions
        # A dictionary of its own, by which this run alone can be cancelled.
        self.hooks = dict(hooks)
        self.inputs = inputs
        self.outputs: dict[str, Array] = {}
        self.error: BaseException | None = None
        self.on_end: Callable[[], object] = lambda: None

    def run(self) -> None:
        try:
            self.outputs = self.sessions.run(self.inputs, None, self.hooks)
        except BaseException as error:
            self.error = error
        finally:
            self.on_end()


class _HookReader:
    """The run waits in the hook until its tensor has been asked for, so it is one step ahead."""

    def __init__(self, run: _Run, name: str) -> None:
        self._shown: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._is_abandoned = False
        run.hooks[name] = self._show
        run.on_end = lambda: self._shown.put(None)

    def _show(self, tensor: Array) -> bool:
        self._shown.put(tensor)
        return not self._is_abandoned and self._answers.get()

    def take(self) -> Array | None:
        self._answers.put(True)
        return self._shown.get()

    def discard(self) -> None:
        self._is_abandoned = True
        self._answers.put(False)


class _OutfeedReader:
    def __init__(self, run: _Run, name: str) -> None:
        self._run = run
        self._name = name

    def take(self) -> Array | None:
        # The thread tells when the run is over: an end of the stream may be an earlier run's, and
        # a run whose inputs are refused sends none.
        while True:
            is_over = not self._run.is_alive()
            with contextlib.suppress(TimedOutError, CancelledError):
                chunk = self._run.sessions.pop(self._name, 0 if is_over else _POLL_SECONDS)
                if chunk is not None:
                    return chunk
                self._run.join(_POLL_SECONDS)
            if is_over:
                return None

    def discard(self) -> None:
        while not self._run.is_alive() and self.take() is not None:
            pass


def stream(
    sessions: Sessions, inputs: Mapping[str, object], hooks: Callables, name: str, is_hook: bool
) -> Generator[Array, None, dict[str, Array]]:
    run = _Run(sessions, inputs, hooks)
    reader = _HookReader(run, name) if is_hook else _OutfeedReader(run, name)
    sessions.note_reader(threading.get_ident())
    has_tokens = False
    try:
        run.start()
        while (tensor := reader.take()) is not None:
            has_tokens = sessions.has_cache and name == "token"
            yield tensor
        run.join()
    finally:
        if has_tokens and not sys.is_finalizing():
            # A run that its hook ends keeps its text in the cache, and a cancelled one doesn't.
            reader.discard()
            run.join()
        # A daemon thread no longer runs once the interpreter is shutting down.
        while run.is_alive() and not sys.is_finalizing():
            sessions.cancel(run.hooks)
            reader.discard()
            run.join(_POLL_SECONDS)
        reader.discard()
        sessions.note_reader(None)
    if run.error is not None:
        raise run.error
    return run.outputs
