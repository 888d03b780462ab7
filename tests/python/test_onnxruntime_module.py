"""rlxc.onnxruntime beside ONNX Runtime, and in its place."""

import json
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from python_harness import NEGATE, run_script

import rlxc
import rlxc.onnxruntime as ours
from harness import normal, parse
from rlxc.onnxruntime.capi import onnxruntime_pybind11_state as errors

X = np.float32([1, 2])
SCALE = "g (float[N] x) => (float[N] y) { y = Mul(x, w) }"
ENGINES = pytest.mark.parametrize("ort", [ours, onnxruntime], ids=["rlxc", "onnxruntime"])


def session_of(ort, text, options=None, **weights):
    return ort.InferenceSession(parse(text, **weights).SerializeToString(), options)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    own, theirs = getattr(ours, name)(), getattr(onnxruntime, name)()
    for attribute in dir(theirs):
        value = getattr(theirs, attribute)
        if not attribute.startswith("_") and not callable(value):
            assert getattr(own, attribute) == getattr(value, "value", value), attribute
    with pytest.raises(AttributeError):
        own.intra_op_threads = 1


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations_have_the_same_members(name):
    own, theirs = (getattr(ort, name).__members__ for ort in (ours, onnxruntime))
    assert own == {key: int(value) for key, value in theirs.items()}


def test_a_session_describes_its_model_alike():
    proto = parse("""title (float[batch, 3] x, int64[M] i, float[3] w, float[] any)
        => (float[batch, width] y, int64[1, found] z, t) <float[3] w = {1, 2, 3}> {
      y = Mul(x, w)  z = NonZero(i)  t = Neg(i) }""")
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "p", "d", "é", 7
    proto.graph.doc_string = "of the graph"
    own, theirs = (ort.InferenceSession(proto.SerializeToString()) for ort in (ours, onnxruntime))
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        described = [
            [(one.name, one.type, one.shape) for one in getattr(session, method)()]
            for session in (own, theirs)
        ]
        assert described[0] == described[1]
    assert own.get_outputs()[1].shape == [1, "found"]
    for key, value in vars(own.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), key)
    assert own.get_provider_options() == theirs.get_provider_options()
    assert ours.InferenceSession is rlxc.InferenceSession


@ENGINES
def test_values_and_bindings(ort):
    session = session_of(ort, "g (float[N] x) => (y, z) { y = Neg(x)  z = Abs(x) }")
    x, y = X.copy(), np.zeros(2, np.float32)
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2], "tensor(float)", 1)
    assert value.data_ptr() == x.ctypes.data and value.device_name() == "cpu"
    assert session.run(["y"], {"x": value})[0].tolist() == [-1, -2]
    assert session.run_with_ort_values(["y"], {"x": value})[0].numpy().tolist() == [-1, -2]

    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [2], x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, [2], y.ctypes.data)
    value.update_inplace(np.float32([-3, 4]))
    session.run_with_iobinding(binding)
    assert y.tolist() == [3, -4]
    assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == [[3, 4], [3, -4]]

    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].numpy().tolist() == x.tolist() == [3, -4]
    binding.bind_cpu_input("x", normal(3))
    with pytest.raises(Exception, match=r"(?i)shape|buffer"):
        session.run_with_iobinding(binding)


def test_run_async_reports_results_and_failures():
    session, results = session_of(ours, NEGATE), queue.Queue()
    session.run_async(None, {"x": X}, lambda *result: results.put(result), "mine")
    (y,), data, error = results.get(timeout=60)
    assert (y.tolist(), data, error) == ([-1, -2], "mine", "")
    session.run_async(None, {}, lambda *result: results.put(result), None)
    assert '"x" is missing' in results.get(timeout=60)[2]


def test_a_profile_has_the_runs_and_their_nodes(tmp_path):
    options = ours.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = session_of(ours, "g (float[N] x) => (y) { [minus] y = Neg(x) }", options)
    for _ in range(2):
        session.run(None, {"x": X})
    with open(session.end_profiling()) as file:
        events = json.load(file)
    runs = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["cat"] == "Node"]
    assert [(node["name"], node["args"]["op_name"]) for node in nodes] == 2 * [
        ("minus_kernel_time", "Neg")
    ]
    for run, node in zip(runs, nodes, strict=True):
        assert run["ts"] <= node["ts"] <= run["ts"] + run["dur"] + 1
    assert session.end_profiling() == ""


def test_options_that_change_answers_are_obeyed_or_refused(tmp_path):
    other = ours.OrtValue.ortvalue_from_numpy(np.float32([10, 20]))
    options = ours.SessionOptions()
    options.add_initializer("w", other)
    options.add_initializer("unknown", other)
    options.add_free_dimension_override_by_name("N", 2)
    session = session_of(ours, SCALE, options, w=X)
    assert session.run(None, {"x": X})[0].tolist() == [10, 40]
    assert session.get_inputs()[0].shape == [2]

    path = tmp_path / "m.onnx"
    onnx.save(parse(SCALE, w=X), path, save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "w").unlink()
    options = ours.SessionOptions()
    options.add_external_initializers(["w"], [other])
    assert ours.InferenceSession(path, options).run(None, {"x": X})[0].tolist() == [10, 40]

    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    for refused in (
        lambda: ours.InferenceSession(path, options),
        lambda: options.register_custom_ops_library("library.so"),
        lambda: ours.RunOptions().add_active_adapter(None),
        lambda: ours.OrtValue.ortvalue_from_numpy(X, "cuda"),
        ours.LoraAdapter,
    ):
        with pytest.raises(rlxc.Error, match="has no"):
            refused()


def test_errors_are_of_onnx_runtimes_classes_and_of_ours():
    session, ended = session_of(ours, NEGATE), ours.RunOptions()
    ended.terminate = True
    cases = [
        (errors.NoSuchFile, FileNotFoundError, lambda: ours.InferenceSession("no.onnx")),
        (errors.InvalidProtobuf, rlxc.CompileError, lambda: ours.InferenceSession(b"\1\2")),
        (
            errors.NotImplemented,
            rlxc.CompileError,
            lambda: session_of(ours, NEGATE.replace("Neg", "Nope")),
        ),
        (errors.InvalidArgument, rlxc.InputError, lambda: session.run(None, {"x": X, "q": X})),
        (errors.InvalidArgument, ValueError, lambda: session.run(None, {"x": X[None]})),
        (errors.InvalidArgument, rlxc.InputError, lambda: session.run(["q"], {"x": X})),
        (errors.Fail, rlxc.CancelledError, lambda: session.run(None, {"x": X}, ended)),
    ]
    for theirs, own, call in cases:
        with pytest.raises(theirs) as caught:
            call()
        assert isinstance(caught.value, own)


def test_a_keyword_that_onnx_runtime_ignores_is_only_warned_of():
    with pytest.warns(UserWarning, match="session_options"):
        ours.InferenceSession(parse(NEGATE), session_options=None)
    with pytest.raises(TypeError, match='did you mean "threads"'):
        ours.InferenceSession(parse(NEGATE), thread=1)


APPLICATION = """
import importlib.metadata, multiprocessing, sys

def engine(_=None):
    import onnxruntime.capi._pybind_state
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    return onnxruntime.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(engine(), *pool.map(engine, [0]), *sys.argv[1:])
    sys.exit(3)
"""


def test_it_stands_in_for_the_package_in_workers_too(tmp_path):
    (tmp_path / "app.py").write_text(APPLICATION)
    command = [sys.executable, "-m", "rlxc.onnxruntime", "app.py", "-h"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("rlxc.onnxruntime rlxc.onnxruntime -h\n", 3)
    code = """
        import app, multiprocessing, rlxc.onnxruntime
        rlxc.onnxruntime.install()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(app.engine(), *pool.map(app.engine, [0]))
    """
    assert run_script(code, folder=tmp_path).split() == 2 * ["rlxc.onnxruntime"]
