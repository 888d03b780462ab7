"""Builds, with onnx.helper, a model whose ai.rlx.Reduce gives the length of each row."""

from onnx import TensorProto, ValueInfoProto, helper


def tensor(name: str, shape: list[str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


hypot = helper.make_graph(
    [
        helper.make_node("Mul", ["a", "a"], ["aa"]),
        helper.make_node("Mul", ["b", "b"], ["bb"]),
        helper.make_node("Add", ["aa", "bb"], ["sum"]),
        helper.make_node("Sqrt", ["sum"], ["c"]),
    ],
    "hypot",
    [tensor("a", []), tensor("b", [])],
    [tensor("c", [])],
)
node = helper.make_node("Reduce", ["x", "zero"], ["y"], domain="ai.rlx", axes=[1], body=hypot)
zero = helper.make_tensor("zero", TensorProto.FLOAT, [], [0])
graph = helper.make_graph(
    [node], "lengths", [tensor("x", ["N", "D"])], [tensor("y", ["N"])], [zero]
)
opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.rlx", 1)]
model = helper.make_model(graph, opset_imports=opsets)
