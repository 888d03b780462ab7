"""The provider inside ONNX Runtime: what it takes, what it leaves, and that answers stay."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from python_harness import NEGATE, weighted
from test_session_variants import KINDS, SESSION_CASES, named

import rlxc.provider
from harness import ROOT, assert_outputs, load_arrays, normal, onnx_runtime, parse

NAME = "RlxExecutionProvider"
CASES = [
    ROOT / "tests" / "cases" / name
    for name in ("loop-nested-outer-capture", "odd-tensor-names", "local-functions-nested")
]
# No model needs this operator of ONNX Runtime's, which copies its input, so rlxc lacks it.
MIXED = """g (float[N, 64] x) => (y, z) {
  a = MatMul(x, w)
  [foreign] b = com.microsoft.SampleOp(a)
  y = Add(a, b)
  z = Relu(x)
}"""
X = {"x": normal(3, 64)}


@pytest.fixture(autouse=True, scope="module")
def registered():
    rlxc.provider.register()
    rlxc.provider.register()


def options_with(**entries):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    for key, value in {"session.record_ep_graph_assignment_info": 1, **entries}.items():
        options.add_session_config_entry(key, str(value))
    return options


def alone():
    """Options under which nothing may run on ONNX Runtime's own kernels."""
    return options_with(**{"session.disable_cpu_ep_fallback": 1})


def session_of(model, options=None, **settings):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, options or alone(), [(NAME, settings)], enable_fallback=0)


def parts(session):
    """The operators of each part, sorted, by provider."""
    found = {}
    for part in session.get_provider_graph_assignment_info():
        operators = sorted(node.op_type for node in part.get_nodes())
        found.setdefault(part.ep_name, []).append(operators)
    return {name: sorted(lists) for name, lists in found.items()}


def test_it_is_known_by_its_name():
    assert rlxc.provider.get_ep_name() == NAME and NAME in ort.get_available_providers()
    assert os.path.isfile(rlxc.provider.get_library_path())
    assert session_of(parse(NEGATE)).get_providers()[0] == NAME


@pytest.mark.parametrize("case", CASES + SESSION_CASES, ids=lambda case: case.name)
def test_it_runs_a_case_alone(case):
    session = session_of(onnx.parser.parse_model((case / "model.onnxtxt").read_text()))
    for inputs in sorted(case.glob("*.inputs.npz")):
        expected = load_arrays(case / inputs.name.replace("inputs", "expected"))
        assert_outputs(named(session, load_arrays(inputs)), expected, rtol=1e-3)


@pytest.mark.parametrize(("text", "feeds", "count"), KINDS.values(), ids=KINDS)
def test_it_takes_each_kind_of_feed(text, feeds, count):
    session = session_of(parse(text), options_with() if count is None else alone())
    for feed in 2 * feeds:
        assert_outputs(named(session, feed), onnx_runtime(text, feed))


def test_it_leaves_what_it_lacks_and_says_why(capfd):
    proto = parse(MIXED, w=normal(64, 64))
    session = session_of(proto, options_with())
    assert parts(session) == {
        NAME: [["Add"], ["MatMul", "Relu"]],
        "CPUExecutionProvider": [["SampleOp"]],
    }
    assert_outputs(named(session, X), onnx_runtime(proto, X))
    assert re.search(r'"foreign".*unsupported: com.microsoft.SampleOp', capfd.readouterr().err)


def test_only_tensors_of_numbers_cross_its_border():
    text = """g (float[4] x, string[1] s) => (seq(float[4]) list, t, y) {
      a = Neg(x)  list = SequenceConstruct(a, x)  t = Identity(s)  y = Abs(a) }"""
    session = session_of(parse(text), options_with())
    assert parts(session)[NAME] == [["Abs", "Neg"]]
    (first, _), words, _ = session.run(None, {"x": np.float32([1, 2, 3, 4]), "s": ["é"]})
    assert (first.tolist(), words.tolist()) == ([-1, -2, -3, -4], ["é"])


def test_a_run_that_no_plan_can_serve_goes_to_onnx_runtime(capfd):
    """The input's unknown rank hides, until a run, that the result's can't be known."""
    text = "g (float[] x, int64[K] axes) => (y) { p = MatMul(x, w)  y = Unsqueeze(p, axes) }"
    proto = parse(text, w=normal(64, 64))
    session = session_of(proto, options_with())
    assert list(parts(session)) == [NAME]
    for axes in [0], [0, 2]:
        feed = X | {"axes": np.int64(axes)}
        assert_outputs(named(session, feed), onnx_runtime(proto, feed))
    assert capfd.readouterr().err.count("hands this run") == 1
    with pytest.raises(Exception, match='depends on input "axes"'):
        session_of(proto).run(None, feed)


def test_bad_data_fails_its_own_run_only():
    session = session_of(
        parse("g (float[2] x, int64 i) => (y) { y = Gather(x, i) }"), options_with()
    )
    with pytest.raises(Exception, match="out of"):
        session.run(None, {"x": np.float32([1, 2]), "i": np.array(2)})
    assert session.run(None, {"x": np.float32([1, 2]), "i": np.array(1)}) == [2]


def test_an_added_initializer_is_obeyed():
    options, other = alone(), normal(64, 256, seed=1)
    value = ort.OrtValue.ortvalue_from_numpy(other)
    options.add_initializer("w", value)
    (y,) = session_of(weighted(64), options).run(None, X)
    np.testing.assert_allclose(y, X["x"] @ other, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"threads": 2}])
def test_runs_may_be_concurrent(settings):
    session, plan = session_of(weighted(256), **settings), rlxc.compile(weighted(256))
    feeds = [{"x": normal(rows, 256)} for rows in (1, 300, 7, 0, 512, 64)] * 8
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda feed: session.run(None, feed)[0], feeds))
    for feed, answer in zip(feeds, answers, strict=True):
        np.testing.assert_array_equal(answer, plan.run(feed)["y"], strict=True)


def test_answers_stay_once_it_has_counted_the_threads():
    options = alone()
    options.intra_op_num_threads = 1
    session, feed = session_of(weighted(256), options), {"x": normal(512, 256)}
    first = session.run(None, feed)[0]
    for _ in range(300):
        np.testing.assert_array_equal(session.run(None, feed)[0], first)


def test_options_reach_the_compiler_and_the_runtime():
    narrow = rlxc.compile(weighted(64), weights="int4").run(X)["y"]
    np.testing.assert_array_equal(session_of(weighted(64), weights="int4").run(None, X)[0], narrow)
    noise = parse("g (float[4] x) => (y) { y = RandomUniformLike(x) }")
    draws = [
        session_of(noise, seed=seed).run(None, {"x": normal(4)})[0].tolist() for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]
    for settings, message in (
        ({"thread": 1}, '"thread" is unknown'),
        ({"threads": -1}, "must be a number"),
        ({"weights": "int3"}, "int3"),
    ):
        with pytest.raises(Exception, match=message):
            session_of(parse(NEGATE), **settings)


def test_plans_are_cached_for_files_and_keyed_by_their_weights(tmp_path, monkeypatch):
    cache, path = tmp_path / "cache", tmp_path / "m.onnx"
    monkeypatch.setenv("RLX_PLAN_CACHE", str(cache))
    session_of(weighted(64))
    assert not cache.exists()
    answers, files = [], []
    for value in 1, 1, 2:
        onnx.save(weighted(64, value), path)
        answers.append(session_of(path).run(None, X)[0])
        files.append({plan.stat().st_ino for plan in cache.glob("*.plan")})
    assert files[0] == files[1] < files[2] and cache.stat().st_mode & 0o077 == 0
    np.testing.assert_array_equal(answers[2], 2 * answers[0])
    for plan in cache.glob("*.plan"):
        plan.write_bytes(plan.read_bytes()[:-1])
    np.testing.assert_array_equal(session_of(path).run(None, X)[0], answers[2])
    (tmp_path / "file").touch()
    assert session_of(path, cache=tmp_path / "file" / "cache").run(None, X)[0].shape == (3, 256)


def context_model(folder, embeds):
    proto = parse(MIXED, w=normal(64, 64))
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {})
    compiler = ort.ModelCompiler(options, proto.SerializeToString(), embeds)
    compiler.compile_to_file(str(folder / "m_ctx.onnx"))
    return folder / "m_ctx.onnx", onnx_runtime(proto, X)


@pytest.mark.parametrize("embeds", [True, False])
def test_a_context_model_holds_the_plans(tmp_path, embeds):
    (tmp_path / "a").mkdir()
    path, expected = context_model(tmp_path / "a", embeds)
    graph = onnx.load(path).graph
    assert sorted(node.op_type for node in graph.node) == ["EPContext", "EPContext", "SampleOp"]
    assert not graph.initializer and len(list(path.parent.glob("*.plan"))) == (0 if embeds else 2)
    moved = path.parent.rename(tmp_path / "b") / path.name
    options = options_with(**{"session.disable_model_compile": 1})
    assert_outputs(named(session_of(moved, options), X), expected)


def test_a_context_models_plan_must_be_whole_and_beside_it(tmp_path):
    (tmp_path / "m").mkdir()
    path, _ = context_model(tmp_path / "m", embeds=False)
    proto = onnx.load(path)
    (location,) = (one for one in proto.graph.node[0].attribute if one.name == "ep_cache_context")
    outside = (path.parent / location.s.decode()).rename(tmp_path / "other.plan")
    (path.parent / "link").symlink_to(outside)
    (path.parent / "short").write_bytes(outside.read_bytes()[:300])
    for name, message in (
        ("../other.plan", "outside"),
        (str(outside), "outside"),
        ("link", "outside"),
        ("short", "truncated"),
    ):
        location.s = name.encode()
        onnx.save(proto, path)
        with pytest.raises(Exception, match=message):
            session_of(path, options_with())
