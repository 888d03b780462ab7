"""Which plans may run their machine code, in the package and in the provider."""

import os
import pickle
import warnings

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from python_harness import NEGATE, compiled

import rlxc
import rlxc.provider
from harness import parse
from rlxc import _trust

LOOP = """g (int64 trips, float x) => (float y) <bool go = {1}, float half = {0.5}> {
  y = Loop <body = step (int64 trip, bool going, float now) => (bool again, float next) {
    again = Identity(going)
    part = Mul(now, half)
    next = Add(part, half)
  }> (trips, go, x)
}"""
FEED = {"trips": np.array(2), "x": np.array(9, np.float32)}


@pytest.fixture(autouse=True)
def advised(monkeypatch):
    monkeypatch.setattr(_trust._Process, "has_advised", True)


def is_executable(path):
    return os.stat(path).st_mode & 0o111 != 0


def test_code_runs_where_the_plan_is_trusted(tmp_path):
    path, plain = tmp_path / "a.plan", tmp_path / "plain.plan"
    own = compiled(LOOP)
    own.save(path)
    plain.write_bytes(bytes(own))
    cases = [
        (True, own),
        (True, rlxc.load(own)),
        (True, compiled(LOOP, cache=tmp_path / "cache")),
        (True, rlxc.compile(parse(LOOP), tmp_path / "b.plan")),
        (True, rlxc.InferenceSession(parse(LOOP)).model),
        (True, rlxc.load(path)),
        (True, rlxc.load(plain, native_code=True)),
        (False, rlxc.load(plain)),
        (False, rlxc.load(bytes(own))),
        (False, rlxc.InferenceSession(bytes(own)).model),
        (False, pickle.loads(pickle.dumps(own))),
        (False, rlxc.load(path, native_code=False)),
        (False, compiled(LOOP, native_code=False)),
        (False, compiled(LOOP, no_native_code=True, native_code=True)),
    ]
    assert [model.uses_native_code for _, model in cases] == [uses for uses, _ in cases]
    assert {model.run(FEED)["y"].item() for _, model in cases} == {3}
    with pytest.raises(TypeError, match="native_code"):
        rlxc.load(plain, native_code="never")


def test_saving_makes_no_untrusted_plan_executable(tmp_path):
    path, copy = tmp_path / "a.plan", tmp_path / "copy.plan"
    own = rlxc.compile(parse(LOOP), path)
    rlxc.load(path).save(copy)
    assert is_executable(path) and is_executable(copy)
    path.chmod(0o644)
    for model in (
        rlxc.load(path),
        rlxc.load(bytes(own), native_code=True),
        compiled(NEGATE, no_native_code=True),
    ):
        copy.chmod(0o750)
        model.save(copy)
        assert copy.stat().st_mode & 0o777 == 0o640
    own.save(copy)
    assert copy.stat().st_mode & 0o777 == 0o750


def test_the_advice_is_given_once_and_only_unasked():
    content, _trust._Process.has_advised = bytes(compiled(LOOP)), False
    with warnings.catch_warnings(record=True, action="always") as caught:
        rlxc.load(content, native_code=False)
        assert caught == []
        rlxc.load(content)
        rlxc.load(content)
    assert ["chmod +x" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("native_code", [{}, {"native_code": "0"}])
def test_a_context_models_plan_is_executable_if_it_has_code(tmp_path, native_code):
    rlxc.provider.register()
    onnx.save(parse(LOOP), tmp_path / "m.onnx")
    options = ort.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    providers = [(rlxc.provider.get_ep_name(), native_code)]
    assert ort.InferenceSession(tmp_path / "m.onnx", options, providers).run(None, FEED) == [3]
    (plan,) = tmp_path.glob("*.plan")
    assert (
        is_executable(plan)
        == rlxc.load(plan, native_code=True).uses_native_code
        == (not native_code)
    )
    assert ort.InferenceSession(tmp_path / "m_ctx.onnx", None, providers).run(None, FEED) == [3]
