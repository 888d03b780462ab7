"""--const FILE, with .npz and .safetensors files."""

import json

import ml_dtypes
import numpy as np
import pytest

from harness import assert_outputs, normal, parse

LAYER = """g (float[N, 3] x, float[3, 2] w, float[2] b) => (float[N, 2] y) {
    product = MatMul(x, w)
    y = Add(product, b)
}"""
X, W, B = normal(4, 3), normal(3, 2), normal(2)
TYPE_NAMES = {"float32": "F32", "bfloat16": "BF16", "bool": "BOOL", "int64": "I64"}


def with_length(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def safetensors(**arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in reversed(arrays.items()):
        offsets = [len(data), len(data) + array.nbytes]
        dtype = TYPE_NAMES[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return with_length(header, data)


def saved(rlx, suffix, **arrays):
    path = rlx.new_path(suffix)
    if suffix.endswith(".npz"):
        np.savez(path, **arrays)
    else:
        path.write_bytes(safetensors(**arrays))
    return path


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", "lr=3.npz"])
def test_a_file_freezes_what_it_names(rlx, suffix):
    plan = rlx.compile(LAYER, "--const", saved(rlx, suffix, w=W, b=B))
    assert [item["name"] for item in plan.inspect()["inputs"]] == ["x"]
    assert_outputs(plan.run(saved(rlx, suffix, x=X)), {"y": X @ W + B})
    assert "frozen" in plan.run_error({"x": X, "w": W})


def test_several_files_and_initializers(rlx):
    model = parse(LAYER.replace(", float[2] b", ""), b=B)
    flags = ["--const", saved(rlx, ".npz", b=2 * B), "--const", saved(rlx, ".safetensors", w=W)]
    assert_outputs(rlx.compile(model, *flags).run({"x": X}), {"y": X @ W + 2 * B})


def test_types_that_numpy_lacks_and_scalars(rlx):
    model = """g (bfloat16[2] h, bool on, int64[0] none) => (y, z) {
        wide = Cast <to = 1> (h)
        y = Where(on, wide, wide)
        z = Identity(none)
    }"""
    h, none = np.array([1.5, -3], ml_dtypes.bfloat16), np.zeros(0, np.int64)
    for suffix in (".npz", ".safetensors"):
        plan = rlx.compile(model, "--const", saved(rlx, suffix, h=h, on=np.array(True), none=none))
        assert_outputs(plan.run(), {"y": np.float32([1.5, -3]), "z": none})


def test_other_arrays_get_a_notice(rlx):
    file = saved(rlx, ".npz", w=W, step=np.int64(7))
    result = rlx.call("rlxc", rlx.save(LAYER), "-o", "model.plan", "--const", file)
    assert "notice" in result.stderr
    assert '"step"' in result.stderr


def test_a_file_gives_the_first_state_and_the_point_of_a_gradient(rlx):
    model = "g (float[2] x, float[2] b) => (y, next) { next = Mul(b, x)  y = Identity(next) }"
    file, x = saved(rlx, ".npz", b=B), np.float32([2, 3])
    assert_outputs(
        rlx.compile(model, "--const", file, "--state", "next=b").run({"x": x}), {"y": B * x}
    )
    plan = rlx.compile(model, "--const", file, "--output", "y", "--grad", "y", "--wrt", "b")
    assert_outputs(plan.run({"x": x}), {"y": B * x, "b.grad": x})


def test_files_that_do_not_fit(rlx):
    def error(*files):
        return rlx.compile_error(LAYER, *(f"--const={file}" for file in files))

    strangers = saved(rlx, ".safetensors", weight=W)
    for part in (strangers.name, '"weight"', '"x", "w", "b"'):
        assert part in error(strangers)
    transposed = saved(rlx, ".npz", w=W.T)
    for part in (transposed.name, '"w"', "[3, 2]", "[2, 3]"):
        assert part in error(transposed)
    assert "given twice" in error(saved(rlx, ".npz", w=W), saved(rlx, ".npz", w=W, b=B))
    assert "no arrays" in error(saved(rlx, ".npz"))
    assert "gone.npz" in error("gone.npz")
    np.save(rlx.folder / "w.npy", W)
    assert "--const INPUT=w.npy" in error("w.npy")


def entry(**changes):
    return {"b": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (with_length(entry())[:20], "truncated"),
        (with_length(entry(), bytes(7)), "truncated"),
        (with_length(entry(), bytes(9)), "more than its header says"),
        ((2**50).to_bytes(8, "little") + b"{}", "claims"),
        (with_length(b'{"b": '), "JSON"),
        (with_length({"b": 3}), "dtype"),
        (with_length(entry(dtype="F6_E2M3"), bytes(8)), "F6_E2M3"),
        (with_length(entry(shape=[-2]), bytes(8)), "whole numbers"),
        (with_length(entry(shape=[1] * 13), bytes(8)), "13 axes"),
        (with_length(entry(shape=[2**40, 2**40]), bytes(8)), "too large"),
        (with_length(entry(shape=[2**40], data_offsets=[0, 2**42]), bytes(8)), "truncated"),
        (with_length(entry(data_offsets=[8, 0]), bytes(8)), "takes 8 bytes"),
        (with_length(entry(data_offsets=[0]), bytes(8)), "two numbers"),
        (with_length({"w": entry()["b"], **entry()}, bytes(8)), "starts at byte"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_safetensors(rlx, content, cause):
    (rlx.folder / "bad.safetensors").write_bytes(content)
    message = rlx.compile_error(LAYER, "--const", "bad.safetensors")
    assert "bad.safetensors" in message
    assert cause in message


def test_the_file_is_no_output(rlx):
    file = saved(rlx, ".npz", w=W)
    before = file.read_bytes()
    rlx.call("rlxc", rlx.save(LAYER), "-o", file, "--const", file, status=None)
    assert file.read_bytes() == before
