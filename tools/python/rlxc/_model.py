"""A plan that is ready to run."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlxc import _native, _streaming, _trust
from rlxc._arrays import Array, as_dense, as_dictionary
from rlxc._errors import InputError
from rlxc._onnx_outputs import OUTPUTS_KEY
from rlxc._options import LoadOptions, StrPath, checked, listed
from rlxc._plan import Plan, require_distinct
from rlxc._sessions import Callables, Sessions, Settings
from rlxc._structures import INPUT_KEY, OUTPUT_KEY

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. An entry of `shape` is a size, or the name of one that varies."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    bounds: tuple[tuple[int, int | None], ...]
    optional: bool
    kind: str = "tensor"
    """Or "sequence" or "map", whose `dtype` is that of its values, and whose `shape` is empty."""


def _tensor_infos(tensors: list[tuple[_native._Tensor, str]]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(
            name,
            dtype,
            tuple(least if least == most else label for label, least, most in dimensions),
            tuple((least, None if most == sys.maxsize else most) for _, least, most in dimensions),
            optional,
            kind,
        )
        for (name, dtype, dimensions, optional), kind in tensors
    )


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise InputError(f"the timeout is {timeout}, but must be a number of seconds or None")
    return math.inf if timeout is None else float(timeout)


def settings_of(options: Mapping[str, Any]) -> Settings:
    threads = operator.index(options.get("threads", 0))
    if not 0 <= threads < 2**31:
        raise InputError(f"threads is {threads}, but must be a count, or 0 for every core")
    functions = dict(options.get("functions", {}))
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f'the function "{name}" is not callable')
    seed, native_code = options.get("seed"), options.get("native_code")
    if native_code not in (None, True, False):
        raise TypeError(f"native_code must be None, True or False, not {native_code!r}")
    return Settings(
        threads=threads,
        seed=None if seed is None else operator.index(seed),
        verify_weights=bool(options.get("verify_weights", True)),
        timeout=_seconds(options.get("timeout", 0)),
        device=operator.index(options.get("device", 0)),
        functions=functions,
        native_code=native_code,
        cuda_stream=options.get("cuda_stream"),
        plugins=[os.path.abspath(path) for path in listed(options.get("plugins", ()))],
    )


def _require_among(name: str, known: list[str], kind: str) -> None:
    if name not in known:
        names = ", ".join(f'"{other}"' for other in known) or "none"
        raise InputError(f'the plan has no {kind} named "{name}"; it has: {names}')


class Model:
    """What `compile` and `load` return. Any number of threads may use it, and it can be pickled."""

    def __init__(self, plan: Plan, settings: Settings, state: bytes | None = None) -> None:
        self._plan = plan
        self._sessions = Sessions(plan.native, plan.is_own, settings, state)
        # Replaced, never changed, since runs on other threads read it.
        self._hooks: Callables = {}

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        outputs: Iterable[str] | None = None,
        *,
        into: Mapping[str, object] | None = None,
    ) -> dict[str, Array]:
        """New arrays by name: all the outputs, or those that `outputs` names.

        An input is a NumPy or DLPack array of the plan's type, or Python's numbers or lists.
        A sequence is a list of arrays, a map a dictionary, and an empty optional output None.
        An output that `into` names is written to that array, which may be on the plan's GPU.
        """
        return self._sessions.run({} if inputs is None else inputs, outputs, self._hooks, into)

    def stream(
        self, inputs: Mapping[str, object] | None = None, name: str | None = None
    ) -> Generator[Array, None, dict[str, Array]]:
        """Runs on another thread, and yields each tensor of the hook or the Outfeed so named.

        The name may be left out where the plan has just one, as that of `generate=True` has for
        its tokens. Closing the generator cancels the run, and its return value is the outputs.
        """
        hooks = self._plan.native.hooks()
        known = hooks + self._plan.native.outfeeds()
        if name is None:
            if len(known) != 1:
                raise InputError(f"name the hook or Outfeed to stream; the plan has {known}")
            name = known[0]
        _require_among(name, known, "hook or Outfeed")
        given = as_dictionary({} if inputs is None else inputs)
        return _streaming.stream(self._sessions, given, self._hooks, name, name in hooks)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return _tensor_infos(self._sessions.structures.inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return _tensor_infos(self._sessions.structures.outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """The ONNX model's keys and values."""
        entries = self._plan.native.metadata()
        entries.pop(OUTPUTS_KEY, None)
        ours = (INPUT_KEY, OUTPUT_KEY)
        return {key: value for key, value in entries.items() if not key.startswith(ours)}

    @property
    def target(self) -> str:
        """Where it runs: "cpu" or "cuda"."""
        return self._plan.native.target()

    @property
    def uses_native_code(self) -> bool:
        """Whether the plan has machine code, which may and can run here."""
        return self._sessions.first().native_state() == _trust.IN_USE

    @property
    def path(self) -> Path | None:
        """The file that is mapped, which may be one of the cache. None for a plan in memory."""
        return self._plan.path

    def save(self, path: StrPath) -> None:
        """Writes the plan, for `load`, the programs and the C API."""
        require_distinct(path, [*self._plan.sources, *self._sessions.settings.plugins])
        self._plan.write(path)

    def set_seed(self, seed: int) -> None:
        """Restarts the random streams."""
        self._sessions.set_seed(seed)

    def cancel(self) -> None:
        """From any thread: the runs in progress, or else the next one, raise CancelledError."""
        if not self._sessions.cancel():
            self._sessions.first().cancel_next()

    def reset_state(self) -> None:
        self._sessions.reset_state()

    def save_state(self) -> bytes:
        return self._sessions.save_state()

    def restore_state(self, saved: bytes) -> None:
        with self._sessions.between_runs() as session:
            session.restore_state(bytes(memoryview(saved)))

    def set_hook(self, name: str, hook: Callable[[Array], object] | None) -> None:
        """Has later runs call `hook` with each tensor. Its False asks the model to stop."""
        _require_among(name, self._plan.native.hooks(), "hook")
        if hook is not None and not callable(hook):
            raise TypeError(f'the hook "{name}" is not callable')
        hooks = {**self._hooks, name: hook}
        self._hooks = {key: function for key, function in hooks.items() if function is not None}

    def push(self, name: str, chunk: object, timeout: float | None = None) -> bool:
        """Adds a chunk to an Infeed, and waits while that is full. False if the run ends first."""
        array = as_dense(chunk, f'the chunk for "{name}"')
        return self._sessions.first().push(name, array, _seconds(timeout))

    def close_stream(self, name: str) -> None:
        """Ends an Infeed after the chunks pushed so far. It opens again when the run has ended."""
        self._sessions.first().close(name)

    def pop(self, name: str, timeout: float | None = None) -> Array | None:
        """Waits for the oldest chunk of an Outfeed. After a run's last it gives None, once."""
        return self._sessions.pop(name, _seconds(timeout))

    def __bytes__(self) -> bytes:
        return bytes(self._plan.content)

    def __reduce__(self) -> tuple[Any, ...]:
        # A stream means nothing in another process.
        settings = replace(self._sessions.settings, cuda_stream=None)
        arguments = (self._plan, settings, self._sessions.state())
        return Model, arguments, {"_hooks": self._hooks}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{tensor.name}: {tensor.dtype}{list(tensor.shape)}" for tensor in side)
            for side in (self.inputs, self.outputs)
        )
        return f"<rlxc.Model ({inputs}) -> ({outputs})>"


def load(
    plan: StrPath | bytes | bytearray | memoryview | Model, **options: Unpack[LoadOptions]
) -> Model:
    """Maps a plan's file, copies its bytes, or shares another model's plan but nothing else.

    `threads` counts the caller's, and 0 means every core. `timeout` limits each run, in seconds.
    `functions` and `plugins` serve custom calls. `device` is the index of a CUDA plan's GPU,
    and `cuda_stream` a stream of it to work on.
    With no `seed`, every process and every copy draws its own numbers. `verify_weights=False`
    leaves out the comparison of the weights with their checksum. `native_code` lets the plan's
    machine code run always or never; by default it runs after `compile`, or from an executable.
    """
    settings = settings_of(checked(options, LoadOptions.__annotations__))
    if isinstance(plan, Model):
        source = plan._plan
    elif isinstance(plan, bytes | bytearray | memoryview):
        source = Plan(_native.Plan(bytes(plan)))
    else:
        source = Plan.map(os.fspath(plan))
    model = Model(source, settings)
    # So that a missing function, module or device is reported here.
    model._sessions.first()
    return model
