"""Finds the first node whose values part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import rlxc
from rlxc._verify.common import VerifyError
from rlxc._verify.difference import Difference
from rlxc._verify.graph import Graph, Node

Differences = dict[str, Difference]

# Both engines hold the tensors of this many nodes at once.
_WINDOW = 400


@dataclass(frozen=True)
class Finding:
    node: Node
    differences: Differences
    """Of the node's inputs and outputs, as far as they were compared."""
    needs_rewrite: bool
    """It is right once the tensors before it are outputs, which keeps them from being fused."""


class Search:
    def __init__(self, graph: Graph, compare: Callable[[Sequence[str]], Differences]) -> None:
        """`compare` runs both engines with just the named tensors as outputs."""
        self._graph = graph
        self._compare = compare
        self.compared: Differences = {}

    def _compare_what_can_be(self, names: Sequence[str]) -> Differences:
        """Some tensors can't be outputs: their rank varies, or ONNX Runtime can't hand them out."""
        if not names:
            return {}
        try:
            return self._compare(names)
        except (VerifyError, rlxc.Error):
            if len(names) == 1:
                return {}
        half = len(names) // 2
        return self._compare_what_can_be(names[:half]) | self._compare_what_can_be(names[half:])

    def _parts(self, node: Node) -> bool:
        return any(self.compared[name].parts for name in node.outputs if name in self.compared)

    def _finding(self, node: Node, needs_rewrite: bool) -> Finding:
        names = [name for name in (*node.outputs, *node.reads) if name in self.compared]
        return Finding(node, {name: self.compared[name] for name in names}, needs_rewrite)

    def scan(self, nodes: Sequence[Node]) -> Finding | None:
        """Makes every tensor of these nodes an output."""
        for start in range(0, len(nodes), _WINDOW):
            window = nodes[start : start + _WINDOW]
            names = [name for node in window for name in node.outputs]
            self.compared |= self._compare_what_can_be(names)
            for node in window:
                if self._parts(node):
                    return self._finding(node, needs_rewrite=False)
        return None

    def bisect(self, output: str, difference: Difference) -> Finding:
        """Makes one node at a time the output, so that all before it is rewritten as usual."""
        self.compared = {output: difference}
        *suspects, culprit = self._graph.leading_to([output])
        while suspects:
            middle = suspects[len(suspects) // 2]
            differences = self._compare_what_can_be(middle.outputs)
            self.compared |= differences
            before = set(self._graph.leading_to(middle.outputs))
            if self._parts(middle):
                culprit = middle
                suspects = [node for node in suspects if node in before and node is not middle]
            else:
                cleared = before if differences else {middle}
                suspects = [node for node in suspects if node not in cleared and node is not middle]
        return self._finding(culprit, needs_rewrite=True)
