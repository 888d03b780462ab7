"""IOBinding: inputs and outputs that stay with a session from run to run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from rlxc._arrays import Array
from rlxc._ort import errors
from rlxc._ort.values import OrtValue, array_at, require_host, unwrapped


def _require_among(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        raise errors.InvalidArgument(
            f'the model has no {kind} named "{name}"; it has: {", ".join(known)}'
        )


class IOBinding:
    """Each run reads the inputs where they lie, and copies an output into the buffer given."""

    def __init__(self, session: Any) -> None:
        inputs = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names = dict.fromkeys(argument.name for argument in inputs)
        self._output_names = dict.fromkeys(argument.name for argument in session.get_outputs())
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _require_among(name, self._input_names, "input")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, unwrapped(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise errors.InvalidArgument("a buffer_ptr needs an element_type and a shape")
        else:
            self._bind_buffer(name, array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, array_at(ortvalue.data_ptr(), *_layout_of(ortvalue)))
        self._results[name] = ortvalue

    def _bind_buffer(self, name: str, buffer: Array | None) -> None:
        _require_among(name, self._output_names, "output")
        self._buffers[name] = buffer
        self._results[name] = OrtValue(buffer)

    def _run(self, run: Callable[[Sequence[str], Mapping[str, object]], list[Any]]) -> None:
        if not self._buffers:
            raise errors.InvalidArgument("no output is bound\n  call bind_output")
        values = dict(zip(self._buffers, run(list(self._buffers), self._inputs), strict=True))
        given = {name: buffer for name, buffer in self._buffers.items() if buffer is not None}
        for name, buffer in given.items():
            value = np.asarray(values[name])
            if (value.dtype, value.shape) != (buffer.dtype, buffer.shape):
                raise errors.InvalidArgument(
                    f'output "{name}" is {value.dtype}{list(value.shape)}, '
                    f"but its buffer is {buffer.dtype}{list(buffer.shape)}"
                )
        for name, value in values.items():
            if name in given:
                given[name][...] = value
            else:
                self._results[name] = OrtValue(value)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = map(unwrapped, self._results.values())
        return [value.copy() if isinstance(value, np.ndarray) else value for value in values]

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for in the host's memory."""

    def synchronize_outputs(self) -> None:
        """A run has ended when it returns."""

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()


def _layout_of(value: OrtValue) -> tuple[list[int], int]:
    """Asked through its methods, which ONNX Runtime's own values have too."""
    require_host(value.device_name())
    return value.shape(), value.element_type()
