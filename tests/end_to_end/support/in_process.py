"""Runs plans through the C API, in the process of the tests.

Starting CUDA takes each new process most of a second. With `pytest -p in_process`, every plain run
that succeeds is made this way. Each input ends at a page that faults.
"""

import contextlib
import ctypes
import functools
import mmap
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from harness import BIN, Plan, load_arrays

NUMPY_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int),
        ("pool", c_void_p),
        ("seed", c_uint64),
        ("arena", c_void_p),
        ("arena_size", c_size_t),
        ("device", c_int),
        ("stream", c_void_p),
        ("outputs_on_device", c_int),
        ("functions", c_void_p),
        ("function_count", c_size_t),
        ("plugins", c_void_p),
        ("plugin_count", c_size_t),
        ("has_seed", c_int),
        ("skip_weight_verification", c_int),
        ("native_code", c_int),
    )


class CallError(Exception):
    pass


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BIN.parent / "lib" / "librlx.so"))
    loaded.rlx_last_error.restype = c_char_p
    loaded.rlx_dtype_size.restype = c_size_t
    return loaded


def call(name, *arguments):
    if getattr(library(), name)(*arguments) != 0:
        raise CallError(library().rlx_last_error().decode())


def guarded_copy(value):
    array = np.asarray(value)
    usable = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(c_void_p(pages.ctypes.data + usable), c_size_t(1), 0) == 0
    copy = np.ndarray(array.shape, array.dtype, pages, usable - array.nbytes)
    copy[...] = array
    return copy


def read_output(session, index):
    tensor = Tensor()
    call("rlx_session_output", session, c_size_t(index), byref(tensor))
    names = {number: name for name, number in NUMPY_TYPES.items()}
    dtype = names.get(tensor.dtype, f"V{library().rlx_dtype_size(tensor.dtype)}")
    array = np.empty(tensor.shape[: tensor.rank], dtype)
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


@contextlib.contextmanager
def loaded_plan(plan):
    handle = c_void_p()
    call("rlx_plan_load", bytes(plan.path), byref(handle))
    try:
        yield handle
    finally:
        library().rlx_plan_destroy(handle)


class Session(contextlib.AbstractContextManager):
    """Of a `loaded_plan`, with fields of rlx_session_options."""

    def __init__(self, plan, **options):
        self.plan, self.handle = plan, c_void_p()
        fields = Options(ctypes.sizeof(Options), **options)
        call("rlx_session_create", plan, byref(fields), byref(self.handle))

    def __exit__(self, *_):
        library().rlx_session_destroy(self.handle)

    def run(self, inputs):
        """The first output."""
        self.enqueue(inputs)
        call("rlx_session_wait", self.handle)
        return read_output(self.handle, 0)

    def enqueue(self, inputs):
        self._arrays = {name: guarded_copy(value) for name, value in inputs.items()}
        index = c_size_t()
        for name, array in self._arrays.items():
            dtype = NUMPY_TYPES.get(array.dtype.name, 0) if array.dtype.isnative else 0
            shape = (c_int64 * array.ndim)(*array.shape)
            tensor = Tensor(dtype, array.ndim, shape, array.ctypes.data)
            call("rlx_plan_find_input", self.plan, name.encode(), byref(index))
            call("rlx_session_set_input", self.handle, index, byref(tensor))
        call("rlx_session_enqueue", self.handle)


def run_in_process(plan, input_sets, seed=0):
    """One session's outputs by name for each set of inputs, run after run."""
    names = [output["name"] for output in plan.inspect()["outputs"]]
    results = []
    with loaded_plan(plan) as loaded, Session(loaded) as session:
        library().rlx_session_set_seed(session.handle, c_uint64(seed))
        for inputs in input_sets:
            session.enqueue(inputs)
            call("rlx_session_wait", session.handle)
            results.append({name: read_output(session.handle, at) for at, name in enumerate(names)})
    return results


def pytest_configure():
    run_program = Plan.run

    def run(plan, inputs=None, *flags):
        options = dict(zip(flags[::2], flags[1::2], strict=False))
        if len(flags) % 2 != 0 or not set(options) <= {"--seed", "--threads"}:
            return run_program(plan, inputs, *flags)
        arrays = load_arrays(inputs) if isinstance(inputs, Path) else inputs or {}
        try:
            return run_in_process(plan, [arrays], int(options.get("--seed", 0)))[0]
        except CallError:
            return run_program(plan, inputs, *flags)

    Plan.run = run
