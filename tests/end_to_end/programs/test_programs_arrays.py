"""Arrays as people save them go through rlx-run unchanged, or are refused with their cause."""

import subprocess
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from harness import BIN, assert_outputs, load_arrays, normal


def identity(**arrays):
    """A model that returns each input under its name with "_out" added."""

    def declare(name, array):
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element_type, array.shape)

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in arrays],
        "identity",
        [declare(name, array) for name, array in arrays.items()],
        [declare(f"{name}_out", array) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[onnx.OperatorSetIdProto(version=23)])


def assert_returned(outputs, **arrays):
    assert_outputs(outputs, {f"{name}_out": array for name, array in arrays.items()}, 0, 0)


def save(rlx, array, **options):
    path = rlx.new_path(".npy")
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, **options)
    return path


def test_every_element_type(rlx):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
    types = [np.dtype(name) for name in names.split()]
    lacking = "bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn int4 uint4"
    types += [np.dtype(getattr(ml_dtypes, name)) for name in lacking.split()]
    arrays = {dtype.name: np.array([0, 1, 3]).astype(dtype) for dtype in types}
    plan = rlx.compile(identity(**arrays))
    assert_returned(plan.run(arrays), **arrays)

    np.savez(rlx.folder / "all.npz", **arrays)
    printed = rlx.call("rlx-run", plan.path, "-i", "all.npz").stdout
    assert "bool_out: bool[3]\n  false, true, true\n" in printed
    for dtype in types[1:]:
        assert f"{dtype.name}_out: {dtype.name}[3]\n  0, 1, 3\n" in printed


def test_layouts_and_versions(rlx):
    x = normal(30, 40, 50)
    plan = rlx.compile(identity(x=x))
    variants = [x, np.asfortranarray(x), x.astype(">f4"), np.asfortranarray(x.astype(">f4"))]
    for variant, version in zip(variants, [(3, 0), (2, 0), (1, 0), (1, 0)], strict=True):
        assert_returned(plan.run(None, "-i", f"x={save(rlx, variant, version=version)}"), x=x)
        np.savez_compressed(rlx.folder / "x.npz", x=variant)
        assert_returned(plan.run(rlx.folder / "x.npz"), x=x)


def test_scalars_and_empty_arrays(rlx):
    arrays = {"scalar": normal(), "empty": normal(2, 0)}
    assert_returned(rlx.compile(identity(**arrays)).run(arrays), **arrays)


def test_odd_names(rlx):
    names = [
        "a",
        "a=b",
        "/block/0:in",
        "größe 入力",
        "x.npy",
        "[[v]]",
        "../up",
        "tab\té",
        "bell\aé",
    ]
    arrays = {name: normal(2, seed=seed) for seed, name in enumerate(names)}
    plan = rlx.compile(identity(**arrays))
    assert_returned(plan.run(arrays), **arrays)
    flags = []
    for index, (name, array) in enumerate(arrays.items()):
        np.save(rlx.folder / f"step={index} é.npy", array)
        flags += ["-i", f"{name}=step={index} é.npy"]
    assert_returned(plan.run(None, *flags), **arrays)


def test_sole_arrays_need_no_name(rlx):
    x = normal(5)
    plan = rlx.compile(identity(x=x))
    rlx.call("rlx-run", plan.path, "-i", save(rlx, x), "-o", "y.npy")
    np.testing.assert_array_equal(np.load(rlx.folder / "y.npy"), x)

    two = rlx.compile(identity(x=x, y=x))
    assert "-i x=" in two.run_error(save(rlx, x))
    assert "2 outputs" in two.run_error({"x": x, "y": x}, "-o", "y.npy")


def test_pipes(rlx):
    x = normal(100_000)
    command = [BIN / "rlx-run", rlx.compile(identity(x=x)).path, "-i", "x=/dev/stdin"]
    command += ["-o", "/dev/stdout"]
    result = subprocess.run(command, input=save(rlx, x).read_bytes(), capture_output=True)
    (rlx.folder / "piped.npz").write_bytes(result.stdout)
    assert_returned(load_arrays(rlx.folder / "piped.npz"), x=x)
    command[-1] = rlx.folder / "again.npz"
    subprocess.run(command, input=result.stdout, check=True)
    assert command[-1].read_bytes() == result.stdout


def test_default_types_are_converted_with_a_notice(rlx):
    x, ids = normal(3), np.array([-7, 2**31 - 1])
    plan = rlx.compile(identity(x=x, ids=ids))
    np.savez(rlx.folder / "in.npz", x=x.astype(np.float64), ids=ids.astype(np.int32))
    notices = rlx.call("rlx-run", plan.path, "-i", "in.npz", "-o", "out.npz").stderr
    assert "float64 to float32" in notices
    assert "int32 to int64" in notices
    assert_returned(load_arrays(rlx.folder / "out.npz"), x=x, ids=ids)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, ["missing", '"x"']),
        ({"z": normal(2, 3)}, ['"z"', '"x"']),
        ({"x": normal(2, 3, dtype=np.float16)}, ['"x"', "float16", "float32"]),
        ({"x": normal(2, 3, dtype=ml_dtypes.bfloat16)}, ['"x"', "void16", "float32"]),
        ({"x": normal(2, 17)}, ['"x"', "17", "3"]),
        ({"x": normal(6)}, ['"x"', "6"]),
        ({"x": np.array([{}, None])}, ['"x"', "pickled"]),
        ({"x": np.array(["text"])}, ['"x"', "the array is string"]),
    ],
)
def test_wrong_inputs(rlx, inputs, words):
    message = rlx.compile(identity(x=normal(2, 3))).run_error(inputs)
    assert all(word in message for word in words), message


def test_an_input_given_twice(rlx):
    x = normal(2)
    assert "twice" in rlx.compile(identity(x=x)).run_error({"x": x}, "-i", f"x={save(rlx, x)}")


def test_archives_that_are_not_numpys(rlx):
    x = normal(2)
    plan = rlx.compile(identity(x=x))
    content = save(rlx, x).read_bytes()

    def archive(entries, compression=zipfile.ZIP_DEFLATED):
        path = rlx.new_path(".npz")
        with zipfile.ZipFile(path, "w", compression) as file:
            file.comment = b"a comment"
            for name, data in entries.items():
                file.writestr(name, data)
        return path

    assert_returned(plan.run(archive({"x.npy": content, "__MACOSX/._x.npy": b"?"})), x=x)
    assert "PyTorch" in plan.run_error(archive({"model/data.pkl": b"?"}))
    assert "not a .npy" in plan.run_error(archive({"readme.txt": b"some words"}))
    assert "savez" in plan.run_error(archive({"x.npy": content}, zipfile.ZIP_LZMA))
    damaged = archive({"x.npy": content}, zipfile.ZIP_STORED)
    whole = damaged.read_bytes()
    damaged.write_bytes(whole.replace(x.tobytes(), (-x).tobytes()))
    assert "checksum" in plan.run_error(damaged)
    flags = whole.index(b"PK\x01\x02") + 8
    damaged.write_bytes(whole[:flags] + b"\x01" + whole[flags + 1 :])
    assert "encrypted" in plan.run_error(damaged)


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        (ml_dtypes.float8_e4m3fn, np.ones(2, ml_dtypes.float8_e5m2), "float8_e5m2"),
        (ml_dtypes.bfloat16, np.ones(2, np.uint16), "uint16"),
        (np.uint8, np.ones(2, ml_dtypes.float8_e4m3fn), "void8"),
        (np.float32, np.array([1, 1e300]), "1e+300"),
    ],
)
def test_an_array_is_never_given_other_values(rlx, declared, given, words):
    model = identity(x=np.zeros(2, declared))
    np.save(rlx.folder / "x.npy", given)
    assert words in rlx.compile(model).run_error(None, "-i", "x.npy")
    assert words in rlx.compile_error(model, "--const", "x=x.npy")
