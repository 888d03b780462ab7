"""Writes docs/operators.md from the built importer: `python -m tools.project.operators_page`."""

import textwrap
from collections import defaultdict

import onnx

from tools.project.programs import call
from tools.project.setup.environment import ROOT

PAGE = ROOT / "docs" / "operators.md"
INTRODUCTION = """\
# Operator list

Generated from `rlxc --list-operators` and ONNX {version}'s schemas, by
`python -m tools.project.operators_page`.

An operator is *imported* by a function of its own, *expanded* from ONNX's definition of it in terms
of others, or *refused* by name.
[Operators](operator-notes.md) gives the cases that ONNX leaves open.
"""


def operators_by_domain() -> dict[str, dict[str, list[str]]]:
    """For each domain, the names of its operators by how they are handled."""
    imported = {tuple(line.split()) for line in call("rlxc", "--list-operators").splitlines()}
    domains: dict[str, dict[str, list[str]]] = defaultdict(
        lambda: {"Imported": [], "Expanded": [], "Refused": []}
    )
    for domain, name in imported:
        domains[domain]["Imported"].append(name)
    for schema in onnx.defs.get_all_schemas():
        domain = schema.domain or "ai.onnx"
        if (domain, schema.name) not in imported:
            is_defined = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
            domains[domain]["Expanded" if is_defined else "Refused"].append(schema.name)
    return domains


def page_text() -> str:
    parts = [INTRODUCTION.format(version=".".join(onnx.__version__.split(".")[:2]))]
    for domain, groups in sorted(operators_by_domain().items()):
        parts.append(f"## {domain}\n")
        for handling, names in groups.items():
            if names:
                paragraph = f"**{handling} ({len(names)}):** {', '.join(sorted(names))}"
                parts.append(textwrap.fill(paragraph, 100) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
