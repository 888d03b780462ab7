"""A session's profile, in the format of ONNX Runtime's: a JSON list of Chrome's trace events."""

import json
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlxc import _native
from rlxc._model import Model

_MOST_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin = time.monotonic_ns()
        self._prefix = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
        self._events: list[dict[str, Any]] = []

    def _add(
        self, kind: str, name: str, start: int, duration: int, thread: int, **args: str
    ) -> None:
        if len(self._events) < _MOST_EVENTS:
            times = {"ts": (start - self._origin) // 1000, "dur": duration // 1000}
            place = {"pid": os.getpid(), "tid": thread}
            self._events.append(
                {"cat": kind, "name": name, "ph": "X", **place, **times, "args": args}
            )

    def note(self, name: str, start: int | None = None) -> None:
        """Something of the session's that ends now, and began at `start` or with the profile."""
        start = self._origin if start is None else start
        self._add("Session", name, start, time.monotonic_ns() - start, threading.get_native_id())

    def watch(self, model: Model) -> None:
        if model._sessions.profile is None:
            model._sessions.set_profile(_native.Profile(model._plan.native, _MOST_EVENTS))

    def collect(self, model: Model) -> None:
        """A thunk goes by the name of the node that it came from, and may cover several."""
        recorded = model._sessions.profile
        for node, operator, kind, start, duration, thread in recorded.take() if recorded else ():
            details = {
                "op_name": operator or kind,
                "provider": "RlxExecutionProvider",
                "thunk": kind,
            }
            self._add("Node", f"{node or kind}_kernel_time", start, duration, thread, **details)

    def end(self, models: Iterable[Model]) -> str:
        """Writes a new file, and returns its name."""
        for model in models:
            model._sessions.set_profile(None)
        number = 0
        while True:
            path = Path(f"{self._prefix}{f'_{number}' if number else ''}.json")
            try:
                with path.open("x") as file:
                    json.dump(self._events, file)
                return str(path)
            except FileExistsError:
                number += 1
