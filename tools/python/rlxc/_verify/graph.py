"""A model's nodes, and which of them each tensor depends on."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from rlxc._verify.common import VerifyError

_RANDOM_OPERATORS = ("Random", "Multinomial", "Bernoulli")


def read_model(path: Path) -> onnx.ModelProto:
    """External data stays in its files."""
    content = path.read_bytes()
    with contextlib.suppress(DecodeError):
        return onnx.load_model_from_string(content)
    try:
        return onnx.parser.parse_model(content.decode("utf-8-sig"))
    except (onnx.parser.ParseError, UnicodeDecodeError) as error:
        raise VerifyError(f"the onnx package can't read it: {error}") from error


def _with_nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield from _with_nested(inner)


@dataclass(frozen=True)
class Node:
    """A node of the main graph, taken together with its bodies."""

    label: str
    reads: tuple[str, ...]
    outputs: tuple[str, ...]
    has_body: bool
    is_random: bool

    @staticmethod
    def of(proto: onnx.NodeProto) -> "Node":
        nested = list(_with_nested(proto))
        outputs = tuple(filter(None, proto.output))
        reads = [name for node in nested for name in node.input if name]
        # A branch may return an outer tensor that none of its nodes reads.
        for node in nested:
            reads += [value.name for field in node.attribute for value in field.g.output]
        return Node(
            label=f'node "{proto.name or next(iter(outputs), "")}" ({proto.op_type})',
            reads=tuple(dict.fromkeys(reads)),
            outputs=outputs,
            has_body=any(field.HasField("g") for field in proto.attribute),
            is_random=any(node.op_type.startswith(_RANDOM_OPERATORS) for node in nested),
        )


class Graph:
    def __init__(self, proto: onnx.GraphProto) -> None:
        nodes = [Node.of(node) for node in proto.node if node.op_type != "Constant"]
        self.producers = {name: node for node in nodes for name in node.outputs}
        self.nodes = nodes if self._is_ordered(nodes) else self._ordered(nodes)

    def _sources(self, node: Node) -> list[Node]:
        made = (self.producers.get(name) for name in node.reads)
        return [source for source in made if source is not None and source is not node]

    def _is_ordered(self, nodes: list[Node]) -> bool:
        places = {node: place for place, node in enumerate(nodes)}
        return all(places[src] < places[node] for node in nodes for src in self._sources(node))

    def _ordered(self, nodes: list[Node]) -> list[Node]:
        return list(TopologicalSorter({node: self._sources(node) for node in nodes}).static_order())

    def leading_to(self, tensors: Iterable[str]) -> list[Node]:
        """The nodes that compute these tensors or anything that they need, in running order."""
        pending = [self.producers[name] for name in tensors if name in self.producers]
        found = set(pending)
        while pending:
            fresh = set(self._sources(pending.pop())) - found
            found |= fresh
            pending += fresh
        return [node for node in self.nodes if node in found]
