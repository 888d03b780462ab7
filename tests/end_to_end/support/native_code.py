"""Holds a plan's machine code against its thunks, in this process.

A sanitizer can't see into generated code, so every input and output ends at a page that faults.
"""

import ctypes
from ctypes import c_size_t, c_void_p

import numpy as np
from in_process import Session, call, guarded_copy, library, loaded_plan, read_output

from harness import assert_outputs

ALWAYS, NEVER = 1, 2


def run_guarded(plan, inputs, policy=ALWAYS):
    names = [output["name"] for output in plan.inspect()["outputs"]]
    options = {"native_code": policy, "threads": 1, "has_seed": 1}
    with loaded_plan(plan) as loaded, Session(loaded, **options) as session:
        session.run(inputs)
        rooms = [guarded_copy(read_output(session.handle, at)) for at in range(len(names))]
        for index, room in enumerate(rooms):
            place = c_void_p(room.ctypes.data), c_size_t(room.nbytes)
            call("rlx_session_set_output", session.handle, c_size_t(index), *place)
        library().rlx_session_set_seed(session.handle, ctypes.c_uint64(0))
        session.run(inputs)
        return {name: read_output(session.handle, at) for at, name in enumerate(names)}


def native_kinds(plan):
    """The kinds of the thunks that have machine code."""
    return [thunk["kind"] for thunk in plan.inspect()["schedule"] if thunk.get("native_code")]


def assert_like_thunks(plan, inputs, tolerance=1e-4):
    """And with the same bits on three threads as on one. Returns the outputs."""
    assert native_kinds(plan)
    outputs = plan.run(inputs, "--threads", 3)
    for name, expected in run_guarded(plan, inputs, NEVER).items():
        scale = (
            np.abs(expected[np.isfinite(expected)]).max(initial=1)
            if expected.dtype.kind == "f"
            else 1
        )
        assert_outputs({name: outputs[name]}, {name: expected}, tolerance, tolerance * float(scale))
    alone = run_guarded(plan, inputs)
    assert {name: value.tobytes() for name, value in alone.items()} == {
        name: value.tobytes() for name, value in outputs.items()
    }
    return outputs


def in_order(plan, arguments):
    return dict(zip([entry["name"] for entry in plan.inspect()["inputs"]], arguments, strict=True))
