"""Ends a run once its options' `terminate` is set. Setting it tells nobody, so a thread looks."""

import os
import threading
import time
from collections.abc import Iterable, Mapping

from rlxc._arrays import Array
from rlxc._errors import CancelledError
from rlxc._model import Model
from rlxc._sessions import Callables, Sessions

_POLL_SECONDS = 0.005
# The thread outlasts the pause between two runs, so that few of them pay for its start.
_MOST_IDLE_POLLS = 200


def _is_set(options: object) -> bool:
    return bool(getattr(options, "terminate", False))


class _Watcher:
    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._runs: dict[int, tuple[object, Sessions, Callables]] = {}
        self._is_watching = False
        self._idle_polls = 0

    def add(self, options: object, sessions: Sessions, hooks: Callables) -> None:
        with self._lock:
            self._runs[id(hooks)] = options, sessions, hooks
            self._idle_polls = 0
            if not self._is_watching:
                threading.Thread(target=self._watch, name="rlxc terminate", daemon=True).start()
                self._is_watching = True

    def remove(self, hooks: Callables) -> None:
        with self._lock:
            self._runs.pop(id(hooks), None)

    def _poll(self) -> bool:
        with self._lock:
            for options, sessions, hooks in self._runs.values():
                if _is_set(options):
                    sessions.cancel(hooks)
            self._idle_polls = 0 if self._runs else self._idle_polls + 1
            self._is_watching = self._idle_polls < _MOST_IDLE_POLLS
            return self._is_watching

    def _watch(self) -> None:
        while self._poll():
            time.sleep(_POLL_SECONDS)


_WATCHER = _Watcher()
os.register_at_fork(after_in_child=_WATCHER.start_afresh)


def run(
    model: Model, inputs: Mapping[str, object], outputs: Iterable[str] | None, options: object
) -> dict[str, Array]:
    """As `model.run`. Runs with other options go on."""
    # A dictionary of its own, by which this run alone can be cancelled.
    hooks = dict(model._hooks)
    try:
        _WATCHER.add(options, model._sessions, hooks)
        if not _is_set(options):
            return model._sessions.run(inputs, outputs, hooks)
    except CancelledError:
        if not _is_set(options):
            raise
    finally:
        _WATCHER.remove(hooks)
    raise CancelledError("the run was cancelled, as run_options.terminate is set")
