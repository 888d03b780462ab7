"""Runs the examples of the ai.rlx operators, whose comments give inputs and outputs."""

import json
import re
import runpy

import numpy as np
import onnx
import pytest
from cuda_harness import compile_for_cuda, require_gpu

from harness import ROOT, assert_outputs, normal, parse

FOLDER = ROOT / "examples" / "operators"
EXAMPLES = [
    *re.findall(r"```onnx\n(.*?)```", (ROOT / "docs" / "rlx-operators.md").read_text(), re.DOTALL),
    *(path.read_text() for path in sorted(FOLDER.glob("*.onnxtxt"))),
]
each_example = pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: parse(text).graph.name)
TRIPS = 3


def arrays_of(text):
    """The example's inputs and its outputs."""
    values = {name: json.loads(value) for name, value in re.findall(r"# (\w+) = (.*)", text)}

    def arrays(declared):
        dtype_of = onnx.helper.tensor_dtype_to_np_dtype
        return {
            item.name: np.array(values[item.name], dtype_of(item.type.tensor_type.elem_type))
            for item in declared
        }

    graph = parse(text).graph
    return arrays(graph.input), arrays(graph.output)


def in_loop(text):
    """A model whose Loop runs the example on a row of each input, its inputs and its outputs."""
    inputs, outputs = (
        {f"all_{name}": np.stack([array] * TRIPS) for name, array in arrays.items()}
        for arrays in arrays_of(text)
    )
    inputs["trips"] = np.array(TRIPS)

    def declared(arrays):
        type_of = onnx.helper.np_dtype_to_tensor_dtype
        return [
            onnx.helper.make_tensor_value_info(name, type_of(array.dtype), array.shape)
            for name, array in arrays.items()
        ]

    model = parse(text)
    example = model.graph
    rows = [
        onnx.helper.make_node("Gather", [f"all_{item.name}", "trip"], [item.name])
        for item in example.input
    ]
    trip, going = declared({"trip": np.array(0), "going": np.array(True)})
    body = onnx.helper.make_graph(
        [*rows, *example.node], "body", [trip, going], [going, *example.output], example.initializer
    )
    loop = onnx.helper.make_node("Loop", ["trips", ""], list(outputs), body=body)
    model.graph.CopyFrom(onnx.helper.make_graph([loop], "g", declared(inputs), declared(outputs)))
    return model, inputs, outputs


@each_example
def test_example(rlx, text):
    inputs, outputs = arrays_of(text)
    rlx.check(text, inputs, expected=outputs)


@each_example
def test_example_in_a_loop(rlx, text):
    model, inputs, outputs = in_loop(text)
    rlx.check(model, inputs, expected=outputs)


@each_example
def test_example_in_a_loop_on_cuda(rlx, text):
    model, inputs, outputs = in_loop(text)
    plan = compile_for_cuda(rlx, model)
    assert plan.inspect()["target"] == "cuda"
    require_gpu()
    assert_outputs(plan.run(inputs), outputs)


def test_every_operator_has_an_example(rlx):
    """test_host_calls.py and test_kernel_launch.py run those of the other folders."""
    texts = EXAMPLES + [path.read_text() for path in FOLDER.parent.glob("*/*.onnxtxt")]
    shown = set(re.findall(r"ai\.rlx\.(\w+)", "".join(texts)))
    assert shown == set(re.findall(r"ai\.rlx (\w+)", rlx.call("rlxc", "--list-operators").stdout))


def test_example_with_onnx_helper(rlx):
    names = runpy.run_path(FOLDER / "with_helper.py")
    x = normal(3, 7)
    rlx.check(names["model"], {"x": x}, expected={"y": np.linalg.norm(x, axis=1)})
