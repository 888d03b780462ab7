"""What goes into a run, and what comes out."""

import gc
import tracemalloc
import types

import ml_dtypes
import numpy as np
import onnx
import pytest
from python_harness import NEGATE, accumulator, compiled

import rlxc
from harness import normal, parse

MATRIX = "g (float[M, N] x) => (float[M, N] y) { y = Neg(x) }"


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        normal(3, 4).T,
        normal(6, 8)[::2, ::-3],
        np.broadcast_to(normal(4), (3, 4)),
        read_only(normal(3, 4)),
        normal(3, 4).astype(">f4"),
        unaligned(normal(3, 4)),
        normal(0, 4),
        normal(300, 100),
    ],
)
def test_any_layout(x):
    y = compiled(MATRIX).run({"x": x})["y"]
    assert y.dtype == np.float32 and y.flags.writeable and y.flags.c_contiguous
    np.testing.assert_array_equal(y, -x, strict=x.dtype.isnative)


@pytest.mark.parametrize(
    "x", [normal(3, 4), normal(6, 8)[::2, ::-3], read_only(normal(3, 4)), normal(0, 4)]
)
def test_dlpack(x):
    model = compiled(MATRIX)
    np.testing.assert_array_equal(model.run({"x": OnlyDlpack(x)})["y"], -x)
    np.testing.assert_array_equal(model.run({"x": OldDlpack(x.copy())})["y"], -x)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_large_arrays_are_not_copied(wrap):
    model = compiled(NEGATE)
    x = wrap(normal(2**20))
    tracemalloc.start()  # It sees what NumPy allocates, and so any copy.
    model.run({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**18


@pytest.mark.parametrize(
    "dtype",
    [
        *(bool, np.int8, np.uint16, np.longlong, np.uint64, np.float16, np.float64),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz),
        *(ml_dtypes.float4_e2m1fn, ml_dtypes.int4, ml_dtypes.uint2),
    ],
)
def test_element_types(dtype):
    x = np.array([1, 0, 3, -2]).astype(dtype)
    model = parse("g (float[4] x) => (float[4] y, z) { y = Cast <to = 1> (x) z = Identity(x) }", 25)
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype.name))
    model.graph.input[0].type.tensor_type.elem_type = element
    model = rlxc.compile(model)
    forms = [x] if x.dtype.isbuiltin == 1 else [x, x.view(f"V{x.itemsize}")]
    for given in forms:
        outputs = model.run({"x": given})
        assert outputs["y"].tolist() == x.astype(np.float32).tolist()
        assert outputs["z"].dtype == x.dtype and outputs["z"].tolist() == x.tolist()


def test_scalars_and_lists():
    model = compiled("g (float x, uint8[N] k) => (y, z) { y = Neg(x) z = Identity(k) }")
    for x in (2, 2.0, np.float32(2), np.array(2, np.float32)):
        outputs = model.run(types.MappingProxyType({"x": x, "k": [1, 255]}))
        np.testing.assert_array_equal(outputs["y"], np.array(-2, np.float32), strict=True)
        assert outputs["z"].tolist() == [1, 255]
    assert model.run({"x": 0, "k": []})["z"].shape == (0,)
    for k, message in [([256], "out of the range"), ([1.5], "float64"), ([[1], 2], "usable")]:
        with pytest.raises(rlxc.InputError, match=f'input "k".*{message}'):
            model.run({"x": 0, "k": k})


@pytest.mark.parametrize("size", [3, 100_000])
def test_outputs_outlive_later_runs_and_the_model(size):
    text = "g (float[N] x) => (y, z, found) { y = Neg(x) z = Identity(x) found = NonZero(x) }"
    for model in compiled(text), compiled(text, outputs=["y", "z"]):
        x = normal(size)
        first = model.run({"x": x})
        expected = {"y": -x, "z": x.copy(), "found": np.arange(size)[None]}
        x[:] = 0
        assert model.run({"x": x}, ["y"]).keys() == {"y"}
        del model
        gc.collect()
        for name in first:
            np.testing.assert_array_equal(first[name], expected[name])


def test_an_input_is_not_remembered():
    model = rlxc.compile(
        parse("g (float[1] x) => (y) { y = Add(x, w) }", w=np.float32([10])), keep_inputs="w"
    )
    assert model.run({"x": [1], "w": [2]})["y"] == 3
    assert model.run({"x": [1]})["y"] == 11
    with pytest.raises(rlxc.InputError, match='input "x" is missing'):
        model.run({})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([{"x": np.zeros(2)}], rlxc.InputError, '"x" has type float64, but the plan takes float32'),
        ([{"x": OnlyDlpack(np.zeros(2, int))}], rlxc.InputError, '"x" has type int64'),
        ([{"x": OnlyDlpack(np.zeros(2, complex))}], rlxc.InputError, '"x".*complex128'),
        ([{"x": np.zeros(2, "V4")}], rlxc.InputError, '"x" has type'),
        ([{"x": "text"}], rlxc.InputError, '"x" has type'),
        ([{"x": None}], rlxc.InputError, '"x" has type object'),
        ([{"x": normal(2, 2)}], ValueError, r'"x" has shape \[2, 2\], but the plan takes \[N\]'),
        ([{"X": normal(2)}], rlxc.InputError, 'no input named "X"; its inputs are: "x"'),
        ([{"x": normal(2)}, ["z"]], rlxc.InputError, 'no output named "z"'),
        ([{"x": normal(2)}, "y"], TypeError, "list of names"),
        ([{0: normal(2)}], TypeError, "a name must be a str"),
        ([{"x\0": normal(2)}], ValueError, "null byte"),
        ([normal(2)], TypeError, "mapping of names"),
    ],
)
def test_bad_arguments_leave_the_model_usable(arguments, error, message):
    model = compiled(NEGATE)
    with pytest.raises(error, match=message):
        model.run(*arguments)
    assert model.run({"x": [1]})["y"] == -1


class Lent:
    """Shows a NumPy array only through DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("length", [0, 3, 50_000])
@pytest.mark.parametrize("wrap", [np.asarray, Lent])
def test_an_output_is_written_into_the_callers_array(length, wrap):
    model, x = compiled(NEGATE), normal(length)
    y = np.zeros_like(x)
    given = wrap(y)
    assert model.run({"x": x}, into={"y": given})["y"] is given
    np.testing.assert_array_equal(model.run({"x": 2 * x})["y"], -2 * x)
    np.testing.assert_array_equal(y, -x)
    model.run({"x": given}, into={"y": given})
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(3, np.float32), r"has shape \[3\], but the output has \[2\]"),
        (np.zeros(1, np.float32), r"has shape \[1\]"),
        (np.zeros(2), "has type float64"),
        (np.zeros(2, ">f4"), "has type >f4"),
        (np.zeros(4, np.float32)[::2], "must be contiguous"),
        (np.frombuffer(bytes(8), np.float32), "writeable"),
        (Lent(np.frombuffer(bytes(8), np.float32)), "read-only"),
        ([0, 0], "not list"),
    ],
)
def test_an_unfit_array_for_an_output_changes_nothing(array, cause):
    model = accumulator()
    with pytest.raises(rlxc.InputError, match=cause):
        model.run({"x": [1, 2]}, into={"y": array})
    assert model.run({"x": [1, 2]})["y"].tolist() == [1, 2]


def test_an_array_for_an_output_whose_size_depends_on_data():
    model = compiled("g (float[N] x) => (int64[1, M] y) { y = NonZero(x) }")
    y = np.zeros((1, 2), np.int64)
    assert model.run({"x": [0, 1, 1]}, into={"y": y})["y"].tolist() == [[1, 2]]
    with pytest.raises(rlxc.InputError, match=r"the output has \[1, 1\]"):
        model.run({"x": [0, 1, 0]}, into={"y": y})
    with pytest.raises(rlxc.Error, match="needs 24 bytes"):
        model.run({"x": [1, 1, 1]}, into={"y": y})


def test_a_stream_is_only_for_cuda():
    with pytest.raises(rlxc.InputError, match="compiled for the CPU"):
        compiled(NEGATE, cuda_stream=0)
    with pytest.raises(TypeError, match="must be a CUDA stream"):
        compiled(NEGATE, cuda_stream="default")
