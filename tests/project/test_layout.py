"""Folders stay small, and includes point one way."""

import collections
import graphlib
import re
from pathlib import Path

import pytest

from harness import ROOT

MOST_FILES = 40
# A file may include from its own layer and from earlier ones.
LAYERS = [
    "kernels/",
    "runtime/",
    "compiler/error.",
    "compiler/target.",
    "compiler/reporter.",
    "compiler/ir/",
    "compiler/compose/",
    "compiler/signature/",
    "compiler/weights/",
    "compiler/options.",
    "compiler/codegen/",
    "compiler/passes/",
    "compiler/plan/",
    "compiler/lower/",
    "compiler/gradients/",
    "compiler/onnx/",
    "compiler/stablehlo/",
    "compiler/generation/",
    "compiler/compile.",
    "tools/",
    "tests/",
]

pytestmark = pytest.mark.skipif(not (ROOT / "compiler").is_dir(), reason="a bundle has no sources")


def files():
    for top in ("kernels", "runtime", "compiler", "schemas", "models", "tools", "tests"):
        for path in (ROOT / top).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path.relative_to(ROOT)


def includes():
    """For each source, the project's files that it includes."""
    sources = [path for path in files() if path.suffix in (".h", ".cc", ".cu", ".cuh")]
    own = r'^#include "((?:kernels|runtime|compiler|tools|tests)/.*)"'
    return {
        str(path): re.findall(own, (ROOT / path).read_text(encoding="utf-8"), re.MULTILINE)
        for path in sources
    }


def layer(path):
    ranks = [rank for rank, start in enumerate(LAYERS) if path.startswith(start)]
    assert ranks, f"{path} belongs to no layer"
    return ranks[0]


def wrong_way(graph):
    return [(path, name) for path in graph for name in graph[path] if layer(name) > layer(path)]


def circle(graph):
    """A header and its source count as one."""
    units = collections.defaultdict(set)
    for path, names in graph.items():
        unit = Path(path).with_suffix("")
        units[unit] |= {Path(name).with_suffix("") for name in names} - {unit}
    try:
        graphlib.TopologicalSorter(units).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_folder_is_crowded():
    counts = collections.Counter(path.parent for path in files())
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_includes_point_one_way():
    assert wrong_way(includes()) == []


@pytest.mark.parametrize("folder", ["runtime/cuda/", "compiler/passes/", "tools/"])
def test_no_files_include_each_other(folder):
    assert circle({path: names for path, names in includes().items() if folder in path}) == []


def test_faults_are_found():
    graph = {"compiler/ir/a.cc": ["compiler/lower/b.h"], "compiler/lower/b.h": ["compiler/ir/a.h"]}
    assert wrong_way(graph) == [("compiler/ir/a.cc", "compiler/lower/b.h")]
    assert circle(graph)
