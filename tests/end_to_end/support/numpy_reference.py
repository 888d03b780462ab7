"""Evaluates the models of random_graphs.py with NumPy.

ONNX Runtime can't stand in: it crashes on some empty tensors, and forgets the shape of a stack's
rows when a loop makes no trip. Such a loop stacks rows of its first carry's shape in these models.
"""

import numpy as np
from onnx import helper, numpy_helper


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def _cumulative_sum(x, axis, reverse):
    turned = (lambda y: np.flip(y, int(axis))) if reverse else (lambda y: y)
    return turned(np.cumsum(turned(x), int(axis)))


def _slice(x, starts, ends, axes, steps):
    return x[(slice(None),) * axes[0] + (slice(starts[0], ends[0], steps[0]),)]


def _reshape(x, shape, allowzero=0):
    return x.reshape([d if d or allowzero else x.shape[axis] for axis, d in enumerate(shape)])


def _reducer(function):
    return lambda x, axes=None, keepdims=1: function(
        x, axis=None if axes is None else tuple(axes), keepdims=bool(keepdims)
    )


_OPERATORS = {
    "Abs": np.abs,
    "Add": np.add,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "CumSum": _cumulative_sum,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Identity": np.asarray,
    "Less": np.less,
    "MatMul": np.matmul,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pad": lambda x, pads, mode: np.pad(x, pads.reshape(2, -1).T, mode.decode()),
    "ReduceMax": _reducer(np.max),
    "ReduceMean": _reducer(np.mean),
    "ReduceMin": _reducer(np.min),
    "ReduceSum": _reducer(np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "Slice": _slice,
    "Softmax": _softmax,
    "Squeeze": lambda x, axes: np.squeeze(x, tuple(axes)),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Transpose": lambda x, perm: np.transpose(x, perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
}


def _stack(rows, carries):
    return np.stack(rows) if rows else np.zeros((0, *carries[0].shape), np.float32)


def _branch(outer, flag, then_branch, else_branch):
    return _call(then_branch if flag else else_branch, outer, [])


def _loop(outer, trips, going, *carries, body):
    rows = []
    while going and len(rows) < trips:
        going, *carries, row = _call(body, outer, [np.array(len(rows)), going, *carries])
        rows.append(row)
    return [*carries, _stack(rows, carries)]


def _scan(outer, *inputs, body, **layout):
    *carries, scanned = inputs
    order_in, order_out = (
        1 - 2 * layout[f"scan_{end}_directions"][0] for end in ("input", "output")
    )
    rows = []
    for given in np.moveaxis(scanned, layout["scan_input_axes"][0], 0)[::order_in]:
        *carries, row = _call(body, outer, [*carries, np.asarray(given)])
        rows.append(row)
    return [*carries, _stack(rows[::order_out], carries)]


_CONTROL = {"If": _branch, "Loop": _loop, "Scan": _scan}


def _call(graph, outer, arguments):
    values = outer | {info.name: value for info, value in zip(graph.input, arguments, strict=True)}
    for node in graph.node:
        inputs = [values[name] for name in node.input]
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type in _CONTROL:
            results = _CONTROL[node.op_type](values, *inputs, **attributes)
        else:
            results = [np.asarray(_OPERATORS[node.op_type](*inputs, **attributes))]
        values.update(zip(node.output, results, strict=True))
    return [values[info.name] for info in graph.output]


def evaluate(model, inputs):
    """The outputs by name."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    results = _call(graph, constants, [inputs[info.name] for info in graph.input])
    return {info.name: value for info, value in zip(graph.output, results, strict=True)}
