"""A session takes the feeds that ONNX Runtime takes, by compiling a plan for them."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from python_harness import weighted

import rlxc
from harness import ROOT, assert_outputs, load_arrays, normal, onnx_runtime, parse
from rlxc._ort import variants

SESSION_CASES = sorted((ROOT / "tests" / "cases" / "session-only").iterdir())
ANY_RANK = "g (float[] x) => (y) { y = Neg(x) }"


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows with each variant."""
    calls = []
    original = variants.compile_plan
    monkeypatch.setattr(
        variants, "compile_plan", lambda *given: calls.append(1) or original(*given)
    )
    return calls


def named(session, feed):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


@pytest.mark.parametrize("case", SESSION_CASES, ids=lambda case: case.name)
def test_case(case):
    session = rlxc.InferenceSession(case / "model.onnxtxt")
    for inputs in 2 * sorted(case.glob("*.inputs.npz")):
        expected = load_arrays(case / inputs.name.replace("inputs", "expected"))
        assert_outputs(named(session, load_arrays(inputs)), expected, rtol=1e-3)


def shapes(**given):
    return {name: normal(*shape, seed=len(name)) for name, shape in given.items()}


KINDS = {
    "unknown rank": (ANY_RANK, [shapes(x=shape) for shape in [(2, 3), (4,), (5, 1), ()]], 3),
    "one name on two sizes": (
        "g (float[N] a, float[N] bb) => (y) { y = Concat <axis = 0> (a, bb) }",
        [shapes(a=(m,), bb=(n,)) for m, n in [(2, 2), (2, 3), (5, 1), (4, 4)]],
        1,
    ),
    "an overridden initializer": (
        "g (float[2] x, float[2] ww) => (y) <float[2] ww = {1, 2}> { y = Mul(x, ww) }",
        [shapes(x=(2,)), shapes(x=(2,), ww=(2,)), shapes(x=(2,))],
        1,
    ),
    "an array for a scalar": (
        "g (float k, float[2] xx) => (y, z) { y = Mul(xx, k)  z = Neg(k) }",
        [shapes(k=shape, xx=(2,)) for shape in [(1,), (), (2,)]],
        1,
    ),
    "an input that nothing reads": (
        "g (float[N] x, float[] idle) => (y) { y = Neg(x) }",
        [shapes(x=(2,), idle=(3, 1)), shapes(x=(3,), idle=())],
        0,
    ),
    "squeeze at batch 1": (
        "g (float[N, 1, M] x) => (y) { y = Squeeze(x) }",
        [shapes(x=(n, 1, m)) for n, m in [(2, 3), (1, 3), (1, 4), (3, 5)]],
        1,
    ),
    "a rank that rests on a value": (
        "g (float[2, 1, 1] x, int64[K] axes) => (y) { y = Squeeze(x, axes) }",
        [shapes(x=(2, 1, 1)) | {"axes": np.int64(axes)} for axes in [[1], [1, 2], [1]]],
        None,
    ),
    "branches of two ranks": (
        """g (float[2, 3] x, bool flat) => (y) { y = If(flat) <
          then_branch = a () => (float[] t) { t = ReduceSum <keepdims = 0> (x) },
          else_branch = b () => (float[] e) { e = Neg(x) }> }""",
        [shapes(x=(2, 3)) | {"flat": np.array(flat)} for flat in (True, False, True)],
        None,
    ),
}


@pytest.mark.parametrize(("text", "feeds", "count"), KINDS.values(), ids=KINDS)
def test_each_kind_of_feed(text, feeds, count, compilations):
    session = rlxc.InferenceSession(parse(text))
    for feed in feeds:
        assert_outputs(named(session, feed), onnx_runtime(text, feed))
    made = len(compilations)
    assert count in (None, made)
    for feed in feeds:
        session.run(None, feed)
    assert len(compilations) == made


def test_a_name_need_not_suit_a_flag():
    proto = parse("g (float[N] a, float[N] bb, float[] ccc) => (y) { y = Sum(a, bb, ccc) }")
    for value in proto.graph.input[:2]:
        value.type.tensor_type.shape.dim[0].dim_param = "-min(a, 2)=x"
    feed = shapes(a=(3,), bb=(3,), ccc=(2, 1))
    assert_outputs(named(rlxc.InferenceSession(proto), feed), onnx_runtime(proto, feed))


def test_what_onnx_runtime_refuses_compiles_nothing(compilations):
    session = rlxc.InferenceSession(
        parse("g (float[N, 2] x) => (y) { y = Neg(x) }"), dims={"N": (1, 4)}
    )
    for feed in shapes(x=(2,)), shapes(x=(2, 3)), shapes(x=(5, 2)), {}, {"x": np.zeros((2, 2))}:
        with pytest.raises(rlxc.InputError, match='"x"'):
            session.run(None, feed)
    assert compilations == []


def test_few_variants_are_kept(compilations, monkeypatch):
    monkeypatch.setattr(variants, "MOST_VARIANTS", 2)
    session = rlxc.InferenceSession(parse(ANY_RANK))
    for rank in 1, 2, 1, 3, 1, 2:
        session.run(None, shapes(x=(2,) * rank))
    assert len(compilations) == 4 and len(session._loaded.variants.all()) == 2


def test_threads_compile_a_variant_once_and_copies_can_too(compilations):
    session = rlxc.InferenceSession(parse(ANY_RANK))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: session.run(None, {"x": [n]})[0].item(), range(8)))
    assert (answers, len(compilations)) == ([-n for n in range(8)], 1)
    assert pickle.loads(pickle.dumps(session)).run(None, {"x": [[1]]})[0].tolist() == [[-1]]


@pytest.mark.parametrize("rows", [2, 2048])
def test_a_variant_is_of_the_model_that_was_loaded(tmp_path, rows):
    path, proto, feed = tmp_path / "m.onnx", weighted(rows), shapes(x=(rows,))
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(proto, path)
    session = rlxc.InferenceSession(path)
    path.unlink()
    onnx.save(parse(ANY_RANK), path)
    assert_outputs(named(session, feed), onnx_runtime(proto, feed), atol=1e-3)


def test_changed_weights_are_noticed(tmp_path):
    path = tmp_path / "m.onnx"
    proto = parse("g (float x) => (y) { y = Mul(x, w) }", w=normal(2))
    onnx.save(proto, path, save_as_external_data=True, location="w", size_threshold=0)
    session = rlxc.InferenceSession(path)
    normal(2, seed=1).tofile(tmp_path / "w")
    os.utime(tmp_path / "w", (1, 1))
    with pytest.raises(rlxc.Error, match="has changed since"):
        session.run(None, shapes(x=(1,)))
