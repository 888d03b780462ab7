"""InferenceSession gives what ONNX Runtime gives, under all its options, or refuses them."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from python_harness import ENDLESS, NEGATE, SPIN

import rlxc
import rlxc.backend
from harness import normal, parse
from rlxc._verify import main as verify

X = {"x": np.float32([1, 2])}
OTHER = ort.OrtValue.ortvalue_from_numpy(np.float32([10, 20]))


def zip_map(labels, shape="N, 3"):
    is_text = isinstance(labels[0], str)
    model = parse(f"g (float[{shape}] x) => (p, float[{shape}] s) {{ s = Neg(x) }}")
    attribute = {"classlabels_strings" if is_text else "classlabels_int64s": labels}
    model.graph.node.append(
        onnx.helper.make_node("ZipMap", ["s"], ["p"], domain="ai.onnx.ml", **attribute)
    )
    return model


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[1, 2, 3], [7, -(2**40), 0], ["z", 'a "b", é', ""]])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (3,)])
def test_a_zip_map_gives_dictionaries(labels, shape):
    proto, inputs = zip_map(labels, "3" if len(shape) == 1 else "N, 3"), {"x": normal(*shape)}
    theirs = ort.InferenceSession(proto.SerializeToString())
    ours = rlxc.InferenceSession(proto)
    for session in ours, pickle.loads(pickle.dumps(rlxc.InferenceSession(bytes(ours.model)))):
        rows, scores = session.run(None, inputs)
        assert repr(rows) == repr(theirs.run(["p"], inputs)[0])
        np.testing.assert_array_equal(scores, -inputs["x"], strict=True)
        got, wanted = session.get_outputs()[0], theirs.get_outputs()[0]
        assert (got.type, got.shape) == (wanted.type, wanted.shape)
        assert session.get_modelmeta().custom_metadata_map == {}


def test_a_zip_map_inside_a_function():
    text = """g (float[1, 2] x) => (p) { q = my.Label <names = [5, 3]> (x)  p = Identity(q) }
    <domain: "my", opset_import: ["ai.onnx.ml" : 1]>
    Label <names> (a) => (b) { b = ai.onnx.ml.ZipMap <classlabels_int64s: ints = @names> (a) }"""
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1, "my" : 1]>'
    assert rlxc.InferenceSession(parse(header + text)).run(None, {"x": [[1, 2]]}) == [
        [{5: 1, 3: 2}]
    ]


@pytest.mark.filterwarnings("ignore::rlxc.CompileWarning")
def test_the_backend_and_the_verifier_know_a_zip_map(tmp_path, capsys):
    proto = zip_map([3, 1, 2])
    assert rlxc.backend.run_model(proto, [np.float32([[1, 2, 3]])])[0] == [{3: -1, 1: -2, 2: -3}]
    onnx.save(proto, tmp_path / "m.onnx")
    assert verify([str(tmp_path / "m.onnx")]) == 0
    assert 'output "p": equal' in capsys.readouterr().out


def test_a_repeated_output():
    proto = parse(
        "g (float[2] x) => (float[2] y, float[2] z, float[2] y) { y = Neg(x) z = Abs(x) }"
    )
    session = rlxc.InferenceSession(proto)
    assert [output.name for output in session.get_outputs()] == ["y", "z", "y"]
    for outputs in session.run(None, X), rlxc.backend.run_model(proto, X):
        assert [y.tolist() for y in outputs] == [[-1, -2], [1, 2], [-1, -2]]


@pytest.mark.parametrize("inputs", ["float[2] x", "float[2] x, float[2] w"])
def test_an_added_initializer_is_obeyed(inputs, tmp_path):
    proto = parse(f"g ({inputs}) => (float[2] y) {{ y = Mul(x, w) }}", w=np.float32([1, 1]))
    options = ort.SessionOptions()
    options.add_initializer("w", OTHER)
    options.add_initializer("unknown", OTHER)
    options.intra_op_num_threads = 2
    for engine in rlxc, ort:
        session = engine.InferenceSession(proto.SerializeToString(), options, enable_fallback=0)
        assert session.run(None, X)[0].tolist() == [10, 40]
    assert options.intra_op_num_threads == 2


def test_an_added_initializer_of_a_branch_is_refused():
    text = """g (bool c) => (y) { y = If(c) <
        then_branch = a () => (float[2] t) <float[2] w = {1, 1}> { t = Neg(w) },
        else_branch = b () => (float[2] e) <float[2] v = {1, 1}> { e = Neg(v) }> }"""
    options = ort.SessionOptions()
    options.add_initializer("w", OTHER)
    with pytest.raises(rlxc.Error, match='"w"'):
        rlxc.InferenceSession(parse(text), options)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("add_external_initializers", (["w"], [OTHER])),
        ("add_external_initializers_from_files_in_memory", (["data"], [bytes(8)], [8])),
        ("add_session_config_entry", ("session.set_denormal_as_zero", "1")),
        ("add_session_config_entry", ("optimization.enable_gelu_approximation", "1")),
        ("add_session_config_entry", ("session.model_external_initializers_file_folder_path", "a")),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(tmp_path, method, arguments):
    proto = parse("g (float[2] x) => (y) { y = Mul(x, w) }", w=np.float32([1, 1]))
    path = tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="data", size_threshold=0)
    options = ort.SessionOptions()
    assert rlxc.InferenceSession(path, options).run(None, X)[0].tolist() == [1, 2]
    getattr(options, method)(*arguments)
    with pytest.raises(rlxc.InputError, match=arguments[0] if "config" in method else method):
        rlxc.InferenceSession(path, options)


def test_reading_the_options_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ort.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    options.enable_profiling = True
    with pytest.warns(UserWarning, match="writes no file"):
        rlxc.InferenceSession(parse(NEGATE), options)
    assert list(tmp_path.iterdir()) == [] and options.enable_profiling


def test_the_cpu_stands_in_only_where_it_may():
    gpu = [("CUDAExecutionProvider", {"device_id": 999})]
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for keywords in {"enable_fallback": 0}, {"sess_options": options}:
        with pytest.raises(rlxc.Error):
            rlxc.InferenceSession(parse(NEGATE), providers=gpu, **keywords)


def test_an_adapter_is_refused(tmp_path):
    stored, adapter, options = ort.AdapterFormat(), ort.LoraAdapter(), ort.RunOptions()
    stored.set_parameters({"w": OTHER})
    stored.export_adapter(str(tmp_path / "a.onnx_adapter"))
    adapter.Load(str(tmp_path / "a.onnx_adapter"))
    options.add_active_adapter(adapter)
    proto = parse("g (float[2] x, float[2] w) => (y) <float[2] w = {1, 1}> { y = Mul(x, w) }")
    with pytest.raises(rlxc.InputError, match="add_active_adapter"):
        rlxc.InferenceSession(proto).run(None, X, options)


def test_terminate_ends_the_runs_of_those_options_alone():
    session = rlxc.InferenceSession(parse(SPIN), timeout=120, threads=1)
    started = threading.Semaphore(0)
    session.model.set_hook("start", lambda _: started.release())
    first, second = ort.RunOptions(), ort.RunOptions()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(session.run, None, ENDLESS, options) for options in (first, second)]
        assert started.acquire(timeout=60) and started.acquire(timeout=60)
        first.terminate = True
        assert isinstance(runs[0].exception(), rlxc.CancelledError) and not runs[1].done()
        second.terminate = True
        assert isinstance(runs[1].exception(), rlxc.CancelledError)
    with pytest.raises(rlxc.CancelledError, match="terminate"):
        session.run(None, {"trips": 0}, first)
    first.terminate = False
    assert session.run(None, {"trips": 0}, first) == [1]
