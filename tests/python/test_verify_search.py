import numpy as np
import onnx.parser
import pytest

from rlxc._verify.difference import Difference, compare
from rlxc._verify.graph import Graph
from rlxc._verify.search import Search

RIGHT = Difference(0, False, "equal")
WRONG = Difference(1, True, "wrong")


@pytest.mark.parametrize("faulty", "bcdey")
def test_bisection_finds_a_fault_that_only_fusion_causes(faulty):
    text = """g (float[2] x) => (float[2] y) {
      a = Neg(x)  b = Neg(a)  c = Abs(a)  d = Add(b, c)  e = Neg(d)  y = Add(e, a)
    }"""
    graph = Graph(onnx.parser.parse_graph(text))
    node = graph.producers[faulty]

    def compare_tensors(names):
        is_fused = not set(node.reads) & set(names)
        return {n: WRONG if is_fused and node in graph.leading_to([n]) else RIGHT for n in names}

    search = Search(graph, compare_tensors)
    assert search.scan(graph.nodes) is None
    assert search.bisect("y", WRONG).node is node


@pytest.mark.parametrize(
    ("ours", "theirs", "parts"),
    [
        ([np.nan, np.inf, 1.00001], [np.nan, np.inf, 1.0], False),
        ([1.0, np.nan], [1.0, 2.0], True),
        ([1.0, 2.0], [1.0, np.inf], True),
        ([-3e38, 1.5], [-3e38, 1.0], True),
        ([2**60 + 1], [2**60], True),
        ([True], [False], True),
        (3.0, 4.0, True),
        ([], [], False),
        ([[1.0]], [1.0], True),
    ],
)
def test_what_counts_as_parting(ours, theirs, parts):
    assert compare(np.array(ours), np.array(theirs), None).parts == parts
