"""ONNX text for graphs whose inputs are typed after sample arrays."""

import numpy as np
import onnx


def type_text(dtype):
    return onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()


def graph_text(inputs, outputs, nodes, dynamic=False):
    """With `dynamic`, each extent is a name of its own."""

    def declare(name, array):
        array = np.asarray(array)
        extents = [f"{name}_{axis}" for axis in range(array.ndim)] if dynamic else array.shape
        shape = f"[{', '.join(map(str, extents))}]" if array.ndim else ""
        return f"{type_text(array.dtype)}{shape} {name}"

    declared = ", ".join(declare(name, array) for name, array in inputs.items())
    return f"g ({declared}) => ({', '.join(outputs)}) {{\n{nodes}\n}}"


def attributes_text(**attributes):
    """Lists of integers; ONNX text can't spell an empty one without its type."""
    return ", ".join(
        f"{name}: ints = {[int(entry) for entry in entries]}"
        for name, entries in attributes.items()
    )


def check_nodes(rlx, nodes, inputs, expected, **tolerances):
    """Checks the nodes with fixed shapes, and with shapes that are known only at run time."""
    for dynamic in (False, True):
        model = graph_text(inputs, expected, nodes, dynamic)
        rlx.check(model, inputs, expected=expected, **tolerances)
