"""The package and the provider with `target="cuda"`, on the pretended device.

A process has one CUDA module, so each check runs in a process of its own.
"""

import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pretended_tree
import pytest
import test_kept_cache as kept
import tiny_exports
from cuda_harness import obstacles
from pretended_tree import OnDevice
from python_harness import NEGATE, accumulator, compiled, run_script
from test_provider import MIXED, NAME, options_with, parts, session_of
from tiny_decoders import greedy

import rlxc
import rlxc.provider
from harness import Programs, assert_outputs, normal, onnx_runtime, parse

CUDA = {"target": "cuda", "cuda_arch": ["sm_80"]}
FLAGS = ("--target", "cuda", "--cuda-arch", "sm_80")


def arrays_stay_on_the_device():
    device = pretended_tree.module()
    model = accumulator(**CUDA)
    x, y = OnDevice(np.float32([1, 2])), OnDevice(np.zeros(2, np.float32))
    model.run({"x": x}, into={"y": y})
    copied = device.rlx_pretended_copied_bytes()
    for runs in range(2, 6):
        assert model.run({"x": x}, into={"y": y})["y"] is y
        assert y.array.tolist() == [runs, 2 * runs]
    assert device.rlx_pretended_copied_bytes() == copied
    assert model.run({"x": x})["y"].tolist() == [6, 12] and y.array.tolist() == [5, 10]
    assert device.rlx_pretended_copied_bytes() == copied + 8
    with pytest.raises(rlxc.InputError, match="compiled for the CPU"):
        accumulator().run({"x": x.array}, into={"y": y})


def the_named_stream_is_used():
    model = compiled(NEGATE, **CUDA)
    x, y = OnDevice(normal(3)), OnDevice(np.zeros(3, np.float32))
    streams = [
        (None, None),
        (0x5000, 0x5000),
        (SimpleNamespace(cuda_stream=0), 1),
        (SimpleNamespace(ptr=0x6000), 0x6000),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 0x7000)), 0x7000),
    ]
    for stream, handle in streams:
        loaded = rlxc.load(model, cuda_stream=stream)
        loaded.run({"x": x}, into={"y": y})
        assert pretended_tree.module().rlx_pretended_stream() == handle
        assert x.stream == y.stream == (handle or 1)
        np.testing.assert_array_equal(y.array, -x.array)
    pickle.loads(pickle.dumps(loaded)).run({"x": x})
    assert pretended_tree.module().rlx_pretended_stream() is None


def the_provider_runs_its_parts_on_the_device():
    rlxc.provider.register()
    mixed = parse(MIXED, w=normal(64, 64))
    staged = parse("g (float[N, 64] x) => (y) { r = Relu(x) y = NonZero(r) }")
    for model, options, taken in (mixed, options_with(), 2), (staged, None, 1):
        session = session_of(model, options, target="cuda", cuda_arch="sm_80")
        assert len(parts(session)[NAME]) >= taken
        for rows in (3, 3, 3, 200, 0):
            inputs = {"x": normal(rows, 64)}
            copied = pretended_tree.module().rlx_pretended_copied_bytes()
            names = [output.name for output in session.get_outputs()]
            outputs = dict(zip(names, session.run(None, inputs), strict=True))
            assert pretended_tree.module().rlx_pretended_copied_bytes() - copied >= 256 * rows
            assert_outputs(outputs, onnx_runtime(model, inputs), atol=1e-4)


def the_cache_is_kept_on_the_device():
    talker = kept.Talker(Programs(Path.cwd()), "plain", *FLAGS)
    assert talker.model.target == "cuda"
    for check in (
        kept.test_the_cache_is_dropped_saved_and_restored,
        kept.test_a_failed_run_keeps_only_what_it_shared,
        kept.test_a_cancelled_run_leaves_nothing_that_it_wrote,
    ):
        talker.reopen()
        check(talker)
    # With no callback the loop is recorded, and later turns move the cache from under it.
    talker.model.set_hook("read", None)
    text = kept.OPENING
    for count in (6, 6, 6, 9, 6):
        assert talker.reply([text], count) == [greedy(talker.reference, text, count)]
    for turn in range(3):
        text = [*text, *talker.reply([text], 6)[0], turn]
        assert talker.reply([text], 6) == [greedy(talker.reference, text, 6)]


def an_encoder_decoder_gives_its_tokens():
    folder = tiny_exports.unpack("t5", Path("t5").absolute())
    model = rlxc.compile(folder, generate=True, **CUDA)
    cases = [case for case in tiny_exports.cases(folder).values() if not case["changes"]]
    assert any("num_beams" in case["inputs"] for case in cases)
    tiny_exports.assert_tokens(model, *cases)


@pytest.mark.parametrize(
    "checks",
    [
        [arrays_stay_on_the_device, the_named_stream_is_used],
        [the_provider_runs_its_parts_on_the_device],
        [the_cache_is_kept_on_the_device, an_encoder_decoder_gives_its_tokens],
    ],
    ids=["package", "provider", "generation"],
)
def test_on_the_pretended_device(checks, tmp_path, monkeypatch):
    if obstacles()[0]:
        pytest.skip(obstacles()[0])
    folders = [pretended_tree.lay_out(tmp_path), Path(__file__).parent, *sys.path]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    calls = "; ".join(f"checks.{check.__name__}()" for check in checks)
    run_script(f"import {Path(__file__).stem} as checks; {calls}", folder=tmp_path)
