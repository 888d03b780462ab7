"""Model files as people have them, and the options that change a model's signature."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from harness import normal, parse, with_header

ADD_WEIGHT = "g (float[4] x) => (float[4] y) { y = Add(x, w) }"
TWO_STEPS = """g (float[N, 2] x, float[N, 2] z) => (float[N, 2] y) {
    middle = Neg(x)
    y = Add(middle, z)
}"""


def save_with_external_weight(folder, location, offset=0):
    """The weight's bytes are the caller's to write."""
    model = parse(ADD_WEIGHT, w=normal(4))
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, offset)
    weight.ClearField("raw_data")
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_through_a_link_and_unaligned(rlx):
    path = save_with_external_weight(rlx.folder / "my modèle", "weights.bin", offset=3)
    (path.parent / "blob").write_bytes(b"abc" + normal(4).tobytes())
    (path.parent / "weights.bin").symlink_to("blob")
    rlx.check(path, {"x": normal(4)}, expected={"y": 2 * normal(4)})


@pytest.mark.parametrize(
    ("location", "content", "cause"),
    [
        ("../blob", None, "outside"),
        ("inner/../../blob", None, "outside"),
        ("{folder}/blob", None, "absolute"),
        ("weights.bin", None, "missing"),
        ("weights.bin", b"short", "truncated"),
        ("weights.bin", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_bad_external_data(rlx, location, content, cause):
    (rlx.folder / "blob").write_bytes(normal(4).tobytes())
    path = save_with_external_weight(rlx.folder / "model", location.format(folder=rlx.folder))
    if content is not None:
        (path.parent / location).write_bytes(content)
    message = rlx.compile_error(path)
    assert cause in message
    assert '"w"' in message


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html></html>", "web page"),
        (b"PK\3\4" + bytes(26) + b"archive/data.pkl", "PyTorch"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch"),
        (bytes(range(256)), "not an ONNX model"),
        (b"g (" + b"seq(" * 1000, "nested"),
    ],
    ids=["lfs", "html", "zip", "pickle", "noise", "deep"],
)
def test_other_kinds_of_file_are_named(rlx, content, kind):
    path = rlx.new_path(".onnx")
    path.write_bytes(content)
    assert kind in rlx.compile_error(path)


def test_text_with_byte_order_mark_comments_and_crlf(rlx):
    path = rlx.new_path(".onnxtxt")
    text = "# négation {\n" + with_header("g (float[2] x) => (float[2] y) {\n y = Neg(x) # ok\n}\n")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    rlx.check(path, {"x": normal(2)}, expected={"y": -normal(2)})


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [
        *(np.bool_, np.int8, np.uint16, np.uint32, np.int64, np.float16, np.float64),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn),
        *(ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2),
    ],
)
def test_initializer_encodings(rlx, dtype, raw):
    values = np.array([1, -2, 0, -1, 1]).astype(dtype)
    model = parse("g () => (float[5] y) { y = Cast<to = 1>(w) }", opset=25)
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", element, [5], values, raw=raw))
    np.testing.assert_array_equal(rlx.compile(model).run()["y"], values.astype(np.float32))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(rlx, indices):
    model = parse("g () => (float[2, 3] y) { y = Neg(w) }")
    values = onnx.numpy_helper.from_array(np.float32([1, 2]), "w")
    positions = onnx.numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
    rlx.check(model, expected={"y": np.float32([[0, -1, 0], [0, 0, -2]])})


def test_initializer_of_the_wrong_size(rlx):
    model = parse(ADD_WEIGHT, w=normal(3))
    model.graph.initializer[0].dims[0] = 4
    assert "12 bytes" in rlx.compile_error(model)


def test_nodes_out_of_order_and_unneeded(rlx):
    model = "g (float[2] x) => (float[2] y) { y = Abs(t) unused = Unheard(x) t = Neg(x) }"
    rlx.check(model, {"x": normal(2)}, expected={"y": abs(normal(2))})


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, t) t = Neg(y)", "cycle"),
        ("y = Neg(x) y = Abs(x)", "twice"),
        ("y = Neg(t)", '"t"'),
    ],
)
def test_malformed_graph(rlx, nodes, cause):
    assert cause in rlx.compile_error(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")


def test_all_unsupported_operators_are_listed(rlx):
    message = rlx.compile_error("""<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (bool c, float[2] x) => (float[2] y) {
        t = First(x)
        y = If(c) <then_branch = a () => (p) { p = my.Second(t) },
                   else_branch = b () => (q) { q = my.Call(t) }>
    }
    <domain: "my", opset_import: ["" : 21]>
    Call (x) => (y) { y = Third(x) }""")
    for name in ("First", "my.Second", "Third"):
        assert name in message
    assert "my.Call" not in message


@pytest.mark.parametrize(("opset", "cause"), [(6, "version_converter"), (99, "newest")])
def test_opset_out_of_range(rlx, opset, cause):
    assert cause in rlx.compile_error(with_header(TWO_STEPS, opset))


def test_function_defaults_and_overloads(rlx):
    model = """<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (float[4] x) => (float[4] a, float[4] b, float[4] c) {
        a = my.Leak(x)
        b = my.Leak<slope = 0.25>(x)
        c = my.Leak:none(x)
    }
    <domain: "my", opset_import: ["" : 21]>
    Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
    <domain: "my", overload: "none", opset_import: ["" : 21]>
    Leak (x) => (y) { y = Relu(x) }"""
    x = normal(4)
    expected = {"a": np.maximum(x, x / 2), "b": np.maximum(x, x / 4), "c": np.maximum(x, 0)}
    rlx.check(model, {"x": x}, expected=expected)


def test_recursive_function(rlx):
    assert "recursion" in rlx.compile_error("""<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (float[4] x) => (float[4] y) { y = my.Again(x) }
    <domain: "my", opset_import: ["my" : 1]>
    Again (x) => (y) { y = my.Again(x) }""")


def test_operator_defined_by_onnx_in_terms_of_others(rlx):
    model = "g (int64 n) => (float[?] y) { y = HannWindow<periodic = 0>(n) }"
    rlx.check(model, {"n": np.int64(9)}, expected={"y": np.hanning(9).astype(np.float32)})


def test_options_change_the_signature(rlx):
    def shapes(*flags):
        report = rlx.compile(TWO_STEPS, *flags).inspect()
        return {port["name"]: port["shape"] for port in report["inputs"] + report["outputs"]}

    assert shapes("--dim", "N=3") == {"x": [3, 2], "z": [3, 2], "y": [3, 2]}
    assert shapes("--shape", "z=1x2") == {"x": ["N", 2], "z": [1, 2], "y": ["N", 2]}
    assert shapes("--output", "middle")["middle"] == ["N", 2]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", "M=3"], '"N"'),
        (["--shape", "w=3"], '"x", "z"'),
        (["--shape", "x=3"], "rank"),
        (["--keep-input", "w"], '"x", "z"'),
        (["--output", "w"], '"y"'),
        (["--const", "x=wrong.npy"], "int64[2]"),
    ],
)
def test_option_that_does_not_fit(rlx, flags, cause):
    np.save(rlx.folder / "wrong.npy", np.int64([1, 2]))
    assert cause in rlx.compile_error(TWO_STEPS, *flags)
