"""The runtime's sessions behind one model, for any number of threads and across a fork."""

import contextlib
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from rlxc import _native, _trust
from rlxc._arrays import Array, stream_handle
from rlxc._errors import Error, InputError
from rlxc._structures import Structures

Callables: TypeAlias = dict[str, Callable[..., Any]]

# Sets the seeds of one model's sessions far apart, so that concurrent runs draw different numbers.
_SEED_STEP = 0x9E3779B97F4A7C15
_STREAM_IS_OPEN = "this model makes one run at a time: finish or close its stream first"
_SEVERAL_CACHES = (
    "this model has made runs at the same time, so it has a cache for each, and can't tell which\n"
    "  to save; give each conversation its own model with rlxc.load(model), or call reset_state()"
)


@dataclass
class Settings:
    threads: int
    seed: int | None
    verify_weights: bool
    timeout: float
    device: int
    functions: Callables
    plugins: list[str]
    native_code: bool | None = None
    cuda_stream: object = None


class Sessions:
    """A run takes the first idle session, and adds one where there is none.

    A plan with state or streams has a single session, whose runs take turns. A language
    model's cache changes no result, so each session may have its own, and no copy of the model gets
    one. No session is made before it is needed, so a plan can be compiled and pickled where it
    can't run.
    """

    def __init__(
        self, plan: _native.Plan, is_own: bool, settings: Settings, state: bytes | None = None
    ) -> None:
        self._native_policy = _trust.policy(settings.native_code, is_own)
        self._stream = stream_handle(settings.cuda_stream)
        if self._stream and plan.target() != "cuda":
            raise InputError("cuda_stream was given, but the plan was compiled for the CPU")
        self.settings = settings
        # The thread that is reading `Model.stream`, while that run holds the single session.
        self._reading_thread: int | None = None
        self._plan = plan
        self.structures = Structures(plan)
        self.has_cache = plan.has_cache()
        self._needs_state = plan.has_state() and not self.has_cache
        self._is_single = self._needs_state or bool(plan.infeeds() or plan.outfeeds())
        self._all: list[_native.Session] = []
        self._have_runs_met = False
        self._threads: _native.Threads | None = None
        self.profile: _native.Profile | None = None
        self._first_state: Callable[[], bytes | None] = lambda: state
        self._make_locks()
        _LIVING.add(self)

    def _make_locks(self) -> None:
        self._turn = threading.RLock()
        self._adding = threading.RLock()
        self._popping = {name: threading.Lock() for name in self._plan.outfeeds()}

    def start_afresh(self) -> None:
        """In a forked child, which lacks the threads that the sessions and the locks had."""
        if self._all and self._needs_state:
            self._first_state = self._all[0].save_state
        self._all, self._threads, self._reading_thread = [], None, None
        self._make_locks()

    def _seed(self, session: _native.Session, index: int) -> None:
        if self.settings.seed is not None:
            session.set_seed((self.settings.seed + index * _SEED_STEP) % 2**64)

    def _add(self, seen: int) -> None:
        """Adds a session, unless another thread did since the caller saw that many."""
        with self._adding:
            if len(self._all) > seen:
                return
            settings = self.settings
            self._threads = self._threads or _native.Threads(settings.threads)
            session = _native.Session(
                self._plan,
                self._threads,
                settings.timeout,
                settings.device,
                settings.verify_weights,
                settings.functions,
                settings.plugins,
                self._native_policy,
                (self._stream, settings.cuda_stream),
            )
            _trust.advise_once(session, self._native_policy)
            self._seed(session, seen)
            if self.profile is not None:
                self.profile.watch(session)
            if (state := self._first_state()) is not None:
                session.restore_state(state)
            self._first_state = lambda: None
            self._all.append(session)

    def first(self) -> _native.Session:
        if not self._all:
            self._add(0)
        return self._all[0]

    def _require_no_open_stream(self) -> None:
        if self._reading_thread == threading.get_ident():
            raise Error(_STREAM_IS_OPEN)

    @contextlib.contextmanager
    def between_runs(self) -> Iterator[_native.Session]:
        self._require_no_open_stream()
        with self._turn:
            yield self.first()

    def note_reader(self, thread: int | None) -> None:
        if thread is not None and self._reading_thread is not None:
            raise Error(_STREAM_IS_OPEN)
        if self._is_single:
            self._reading_thread = thread

    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None,
        hooks: Callables,
        into: Mapping[str, object] | None = None,
    ) -> dict[str, Array]:
        structures = self.structures
        if not structures.exist:
            return self._run_tensors(inputs, outputs, into, hooks)
        wanted = structures.wanted(outputs)
        arrays = self._run_tensors(
            structures.pack(inputs), structures.parts_of(wanted), into, hooks
        )
        return {name: structures.unpack(name, arrays) for name in wanted}

    def _run_tensors(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None,
        into: Mapping[str, object] | None,
        hooks: Callables,
    ) -> dict[str, Array]:
        functions = self.settings.functions
        if self._is_single:
            self._require_no_open_stream()
            with self._turn:
                arrays = self.first().try_run(inputs, outputs, into, hooks, functions)
            if arrays is None:
                raise Error("a model with state or streams can't be run from its own callback")
            return arrays
        while True:
            seen = 0
            for session in self._all:
                arrays = session.try_run(inputs, outputs, into, hooks, functions)
                if arrays is not None:
                    return arrays
                seen += 1
                self._have_runs_met = True
            self._add(seen)

    def pop(self, name: str, timeout: float) -> Array | None:
        with self._popping.get(name, contextlib.nullcontext()):
            return self.first().pop(name, timeout)

    def cancel(self, hooks: Callables | None = None) -> bool:
        """Whether a run was cancelled. With `hooks`, only one that was lent that very object is."""
        cancelled = [session.cancel(hooks) for session in self._all]
        return any(cancelled)

    def set_seed(self, seed: int) -> None:
        self.settings.seed = operator.index(seed)
        for index, session in enumerate(self._all):
            self._seed(session, index)

    def set_profile(self, profile: _native.Profile | None) -> None:
        with self._adding:
            self.profile = profile
            for session in self._all:
                (profile.watch if profile else _native.Profile.stop_watching)(session)

    def reset_state(self) -> None:
        with self.between_runs():
            for session in self._all:
                session.reset_state()
            self._have_runs_met = False

    def save_state(self) -> bytes:
        with self.between_runs() as session:
            if self.has_cache and self._have_runs_met:
                raise Error(_SEVERAL_CACHES)
            return session.save_state()

    def state(self) -> bytes | None:
        """None where there is nothing to keep."""
        if not self._all or not self._needs_state:
            return self._first_state()
        with self.between_runs() as session:
            return session.save_state()


_LIVING: weakref.WeakSet[Sessions] = weakref.WeakSet()


def _after_fork() -> None:
    for sessions in list(_LIVING):
        sessions.start_afresh()


os.register_at_fork(after_in_child=_after_fork)
