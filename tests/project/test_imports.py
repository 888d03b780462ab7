"""The Python modules under tools/ import each other in no circle, inside functions either."""

import ast
import graphlib
import importlib.util

import pytest

from harness import ROOT


def modules(package):
    """The files of a package, by module name."""
    paths = {path.relative_to(package.parent): path for path in package.rglob("*.py*")}
    return {
        ".".join(name.with_suffix("").parts).removesuffix(".__init__"): path
        for name, path in paths.items()
        if path.suffix in (".py", ".pyi")
    }


def nodes_that_run(node):
    is_for_typing = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_typing else ast.iter_child_nodes(node):
        yield child
        yield from nodes_that_run(child)


def imports(name, files):
    package = name if files[name].stem == "__init__" else name.rpartition(".")[0]
    for node in nodes_that_run(ast.parse(files[name].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in files else source


def find_circle(package):
    files = modules(package)
    try:
        graphlib.TopologicalSorter({name: set(imports(name, files)) for name in files}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.mark.parametrize("package", ["tools", "tools/python/rlxc"])
def test_no_circle(package):
    assert find_circle(ROOT / package) == []


def test_a_circle_is_found(tmp_path):
    package = tmp_path / "p"
    package.mkdir()
    (package / "a.py").write_text("from p.b import late")
    (package / "b.py").write_text("def late():\n    from . import c")
    (package / "c.py").write_text("import p.a")
    assert set(find_circle(package)) == {"p.a", "p.b", "p.c"}
