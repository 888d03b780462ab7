"""Models of one node, made from the arrays that it is given."""

import numpy as np
import onnx


def one_node(
    operator, inputs, outputs="y", constants=(), domain="com.microsoft", opset=21, **attributes
):
    """A model and its feed. An input of None, or an output named "-", is absent."""
    names = [f"x{index}" if value is not None else "" for index, value in enumerate(inputs)]
    results = [name.strip("-") for name in outputs.split()]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    stored = [onnx.numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in constants]
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in arrays.items()
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, names, results, domain=domain, **attributes)],
        "g",
        declared,
        [onnx.helper.make_empty_tensor_value_info(name) for name in results if name],
        stored,
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def integers(limit, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)
