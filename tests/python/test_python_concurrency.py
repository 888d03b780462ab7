"""Threads, signals, forks and pickles."""

import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from python_harness import (
    ENDLESS,
    NEGATE,
    SPIN,
    accumulator,
    compiled,
    run_script,
    saved,
    weighted,
)

import rlxc
from harness import normal


def test_threads_get_their_own_answers():
    model = rlxc.compile(weighted(64), threads=2)
    batches = [{"x": normal(rows, 64)} for rows in range(1, 41)]
    expected = [model.run(batch)["y"] for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        for outputs, wanted in zip(pool.map(model.run, batches * 25), expected * 25, strict=True):
            np.testing.assert_array_equal(outputs["y"], wanted)


def test_runs_overlap_and_are_cancelled_together():
    model = compiled(SPIN, timeout=60)
    all_inside = threading.Barrier(4, timeout=60)
    model.set_hook("start", lambda _: all_inside.wait() >= 0)
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(model.run, ENDLESS) for _ in range(3)]
        all_inside.wait()
        model.cancel()
    assert all(isinstance(run.exception(), rlxc.CancelledError) for run in runs)
    model.set_hook("start", None)
    assert model.run({"trips": 0})["y"] == 1
    model.cancel()
    with pytest.raises(rlxc.CancelledError):
        model.run({"trips": 0})


def test_runs_with_state_take_turns():
    model = accumulator()
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda _: model.run({"x": [1, 1]})["y"][0], range(400))
    assert sorted(sums) == list(range(1, 401))


def test_timeout():
    with pytest.raises(rlxc.TimedOutError, match="timed out"):
        compiled(SPIN, timeout=0.05).run(ENDLESS)


def test_ctrl_c_interrupts_a_run_unless_the_application_handles_it(tmp_path):
    code = """
        import os, rlxc, signal, sys, threading
        # A process that was started in the background ignores the signal, and so do its children.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = rlxc.compile(sys.argv[1], timeout=60)
        press = lambda _: threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        model.set_hook("start", press)
        try:
            model.run({"trips": 2**62})
        except KeyboardInterrupt as error:
            print("interrupted", error.__context__)
        model.set_hook("start", None)
        print(model.run({"trips": 0})["y"])

        signal.signal(signal.SIGINT, lambda *_: print("handled"))
        model.set_hook("start", lambda _: signal.raise_signal(signal.SIGINT))
        model.run({"trips": 100000})
    """
    start = time.monotonic()
    assert run_script(code, saved(SPIN, tmp_path)) == "interrupted None\n1.0\nhandled\n"
    assert time.monotonic() - start < 60, "only the time limit ended the run"


def test_the_interpreter_exits_past_runs_and_streams_in_progress(tmp_path):
    code = """
        import rlxc, sys, threading, time
        model = rlxc.compile(sys.argv[1])
        stream = model.stream({"trips": 2**62})
        print(next(stream))
        def work():
            while True:
                model.run({"trips": 1000})
        model.set_hook("start", lambda _: time.sleep(0))
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    assert run_script(code, saved(SPIN, tmp_path)) == "1.0\n"


def test_a_forked_child_has_the_state_and_threads_of_its_own(tmp_path):
    rlxc.compile(weighted(256), tmp_path / "wide.plan")
    accumulator().save(tmp_path / "sum.plan")
    code = """
        import numpy as np, os, rlxc, sys, threading
        wide, sums = rlxc.load("wide.plan", threads=2), rlxc.load("sum.plan", threads=2)
        x = {"x": np.ones((64, 256), np.float32)}
        expected = wide.run(x)["y"]
        sums.run({"x": [1, 1]})
        def work():
            while True:
                wide.run(x), sums.run({"x": [0, 0]})
        threading.Thread(target=work, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                assert (wide.run(x)["y"] == expected).all()
                assert sums.run({"x": [1, 1]})["y"][0] == 2
                del wide, sums
                sys.exit(0)
            print(os.wait()[1], end="", flush=True)
    """
    assert run_script(code, folder=tmp_path) == "0" * 10


def test_a_pickle_keeps_options_callbacks_and_state():
    model = accumulator(cache=False)
    model.run({"x": [1, 2]})
    for other in pickle.loads(pickle.dumps(model)), copy.copy(copy.deepcopy(model)):
        assert other.run({"x": [1, 2]})["y"].tolist() == [2, 4]
    spin = compiled(SPIN, timeout=0.02)
    with pytest.raises(rlxc.TimedOutError):
        pickle.loads(pickle.dumps(spin)).run(ENDLESS)
    spin.set_hook("start", len)
    with pytest.raises(TypeError, match="unsized"):
        pickle.loads(pickle.dumps(spin)).run(ENDLESS)


def test_a_large_plan_is_pickled_by_name_while_its_file_lasts(tmp_path):
    path, x = tmp_path / "model.plan", {"x": normal(1, 512)}
    model = rlxc.compile(weighted(512), path)
    by_name = pickle.dumps(model)
    assert len(by_name) < 1000 and pickle.loads(by_name).path == path
    rlxc.compile(weighted(512, 2), path)
    with pytest.raises(rlxc.Error, match="missing here, or has changed"):
        pickle.loads(by_name)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(x)["y"], model.run(x)["y"])


def test_a_small_or_cached_plan_travels_in_its_pickle(tmp_path):
    small = compiled(NEGATE, plan=tmp_path / "model.plan")
    for model in small, rlxc.compile(weighted(512), cache=tmp_path):
        pickled = pickle.dumps(model)
        assert pickle.loads(pickled).path == model.path
        model.path.unlink()
        assert bytes(pickle.loads(pickled)) == bytes(model)
