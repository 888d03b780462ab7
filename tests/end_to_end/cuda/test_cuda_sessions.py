"""How sessions share a GPU and a process with the application, through the C API."""

import contextlib
import ctypes
import functools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from cuda_harness import compile_for_cuda, require_gpu
from in_process import CallError, Session, call, library, loaded_plan
from test_cuda_kernels import convolutions
from test_cuda_plans import PROGRAMS, decay

from harness import normal, onnx_runtime, parse

ENDLESS = {"x": np.full(16, np.inf, np.float32)}


@functools.cache
def driver():
    loaded = ctypes.CDLL("libcuda.so.1")
    assert loaded.cuInit(0) == 0
    return loaded


def current_context():
    context = c_void_p()
    assert driver().cuCtxGetCurrent(byref(context)) == 0
    return context.value


@contextlib.contextmanager
def first_device():
    context = c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver().cuCtxPushCurrent_v2(context) == 0
    try:
        yield
    finally:
        driver().cuCtxPopCurrent_v2(byref(context))


@contextlib.contextmanager
def device_memory(size):
    memory = c_void_p()
    with first_device():
        assert driver().cuMemAlloc_v2(byref(memory), c_size_t(size)) == 0
        try:
            yield memory
        finally:
            driver().cuMemFree_v2(memory)


def on_gpu(rlx, model, *flags):
    plan = compile_for_cuda(rlx, model, *flags)
    require_gpu()
    return loaded_plan(plan)


def layers(count):
    nodes = " ".join(f"p{n} = MatMul(h{n}, w) h{n + 1} = Tanh(p{n})" for n in range(count))
    text = f"g (float[N, 64] h0) => (float[N, 64] h{count}) {{ {nodes} }}"
    return parse(text, w=normal(64, 64) / 8)


def check_layers(session, model, rows, runs=3):
    inputs = {"h0": normal(rows, 64)}
    (expected,) = onnx_runtime(model, inputs).values()
    for _ in range(runs):
        np.testing.assert_allclose(session.run(inputs), expected, atol=1e-4)


def test_a_callers_arena(rlx):
    model, size = layers(3), 1 << 20
    with on_gpu(rlx, model) as plan, device_memory(size) as memory:
        with Session(plan, arena=memory, arena_size=size) as session:
            check_layers(session, model, 100)
            with pytest.raises(CallError, match=f"the one given has {size}"):
                session.run({"h0": normal(5000, 64)})
            check_layers(session, model, 7)
        host = np.zeros(size + 64, np.uint8)
        with pytest.raises(CallError, match="must be in the device's memory"):
            Session(plan, arena=-(-host.ctypes.data // 64) * 64, arena_size=size)


@pytest.mark.parametrize("name", ["while_node", "two_stages", "unrolled_scan"])
def test_sessions_of_one_plan_run_at_once(rlx, name):
    model, inputs = PROGRAMS[name]
    with on_gpu(rlx, model) as plan:

        def work(number):
            own = {key: array * (1 + number / 4) for key, array in inputs.items()}
            expected = next(iter(onnx_runtime(model, own).values()))
            for _ in range(3):
                with Session(plan) as session:
                    for _ in range(4):
                        np.testing.assert_allclose(session.run(own), expected, 1e-3, 1e-4)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))


@pytest.mark.parametrize("extent", [16, "N"])
def test_another_thread_cancels_an_endless_loop(rlx, extent):
    model, inputs = decay(extent, 16)
    with on_gpu(rlx, model) as plan, Session(plan) as session:
        # The loop is handed over, then recorded with its stage, and then replayed.
        for _ in range(3):
            threading.Timer(0.2, library().rlx_session_cancel, [session.handle]).start()
            with pytest.raises(CallError, match="cancelled"):
                session.run(ENDLESS)
        np.testing.assert_allclose(session.run(inputs), onnx_runtime(model, inputs)["y"], 1e-4)


def test_a_long_wait_leaves_the_core_to_others(rlx):
    with on_gpu(rlx, decay(16, 16)[0]) as plan, Session(plan) as session:
        session.enqueue(ENDLESS)
        threading.Timer(1, library().rlx_session_cancel, [session.handle]).start()
        start = time.thread_time()
        with pytest.raises(CallError, match="cancelled"):
            call("rlx_session_wait", session.handle)
        assert time.thread_time() - start < 0.3


@pytest.mark.parametrize("name", ["layers", "while_node"])
def test_another_thread_may_synchronize_the_device(rlx, name):
    """That invalidates any graph that is being captured."""
    model, inputs = PROGRAMS.get(name, (layers(40), {"h0": normal(50, 64)}))
    done = threading.Event()

    def synchronize():
        with first_device():
            while not done.is_set():
                driver().cuCtxSynchronize()

    with on_gpu(rlx, model) as plan, Session(plan) as session, ThreadPoolExecutor(1) as pool:
        pool.submit(synchronize)
        try:
            for length in range(20, 30):
                cut = {key: array[:length] for key, array in inputs.items()}
                expected = next(iter(onnx_runtime(model, cut).values()))
                for _ in range(4):
                    np.testing.assert_allclose(session.run(cut), expected, 1e-3, 1e-4)
        finally:
            done.set()


def test_the_threads_current_device_is_left_as_it_was(rlx):
    model, inputs = convolutions()
    with on_gpu(rlx, model) as plan:

        def work():
            seen = [current_context()]
            with Session(plan) as session:
                for _ in range(3):
                    seen.append(current_context())
                    session.run(inputs)
                with pytest.raises(CallError, match="takes float32"):
                    session.run({"x": np.zeros(3, np.int64)})
                seen.append(current_context())
            return {*seen, current_context()}

        with ThreadPoolExecutor(1) as fresh_thread:
            assert fresh_thread.submit(work).result() == {None}


def test_the_last_device_runs_and_the_next_is_refused(rlx):
    model, count = layers(2), c_int()
    with on_gpu(rlx, model) as plan:
        assert driver().cuDeviceGetCount(byref(count)) == 0
        with Session(plan, device=count.value - 1) as session:
            check_layers(session, model, 5)
        with pytest.raises(CallError, match=f"there is no CUDA device {count.value}"):
            Session(plan, device=count.value)


def test_an_arena_without_virtual_memory(rlx, monkeypatch):
    model = layers(3)
    with on_gpu(rlx, model) as plan:
        monkeypatch.setenv("RLX_CUDA_ARENA_BYTES", str(8 << 20))
        with Session(plan) as session:
            check_layers(session, model, 100)
            with pytest.raises(CallError, match=f"the device has memory for {8 << 20}"):
                session.run({"h0": normal(50000, 64)})
        monkeypatch.setenv("RLX_CUDA_ARENA_BYTES", "8 MB")
        with pytest.raises(CallError, match="RLX_CUDA_ARENA_BYTES"):
            Session(plan)


def test_a_broken_cudnn_is_an_error(rlx):
    model, inputs = convolutions()
    plan = compile_for_cuda(rlx, model)
    require_gpu()
    with loaded_plan(plan) as loaded, Session(loaded) as session:
        session.run(inputs)
    mapped = Path("/proc/self/maps").read_text().split()
    folder = next(Path(word).parent for word in mapped if "/libcudnn.so" in word)
    broken = rlx.folder / "cudnn"
    broken.mkdir()
    for file in folder.glob("libcudnn*.so.9*"):
        if "engines_precompiled" in file.name:
            (broken / file.name).write_text("truncated")
        else:
            (broken / file.name).symlink_to(file)
    path = {"LD_LIBRARY_PATH": f"{broken}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    flags = ["--dim", "N=2", "--dim", "H=45", "--dim", "W=38", "--seconds", "0.01"]
    message = rlx.call("rlx-bench", plan.path, *flags, status=1, environment=path).stderr
    assert "cuDNN" in message and "install" in message


def test_the_profile_shows_a_slow_path(rlx):
    model = """g (int64[9, 8] a, int64[8, 7] b, float[9, 8] c, float[8, 7] d)
        => (int64[9, 7] whole, float[9, 7] real) { whole = MatMul(a, b) real = MatMul(c, d) }"""
    plan = compile_for_cuda(rlx, model)
    require_gpu()
    profile = plan.bench(None, "--profile")["profile"]
    slow = {entry["node"]: entry["slow_path"] for entry in profile if "slow_path" in entry}
    assert slow == {"whole": "cuBLASLt has no kernel for it"}
