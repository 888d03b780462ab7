"""Runs the examples of the pages on ai.rlx operators, whose comments give inputs and outputs."""

import json
import re

import numpy as np
import onnx
import pytest

from harness import ROOT, normal, parse


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


EXAMPLES = blocks("numeric-operators.md", "onnx") + blocks("region-operators.md", "onnx")


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: text.split()[0])
def test_example(rlx, text):
    values = {name: json.loads(value) for name, value in re.findall(r"# (\w+) = (.*)", text)}

    def arrays(declared):
        dtype_of = onnx.helper.tensor_dtype_to_np_dtype
        return {
            item.name: np.array(values[item.name], dtype_of(item.type.tensor_type.elem_type))
            for item in declared
        }

    graph = parse(text).graph
    rlx.check(text, arrays(graph.input), expected=arrays(graph.output))


def test_example_with_onnx_helper(rlx):
    names = {}
    exec(blocks("region-operators.md", "python")[0], names)
    x = normal(3, 7)
    rlx.check(names["model"], {"x": x}, expected={"y": np.linalg.norm(x, axis=1)})
