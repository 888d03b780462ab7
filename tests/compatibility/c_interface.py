"""The public C headers as data: clang reads them, and the project's compiler lays them out."""

import json
import subprocess

import native

from harness import ROOT

INCLUDE = ROOT / "runtime" / "include"
PRELUDE = "#include <rlx/host.h>\n#include <rlx/rlx.h>\n"


def _public_nodes():
    command = ["clang-22", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"-I{INCLUDE}"]
    # stddef.h and stdint.h then come from clang itself.
    command += ["-ffreestanding", "-"]
    tree = subprocess.run(command, input=PRELUDE, stdout=subprocess.PIPE, text=True, check=True)
    nodes = json.loads(tree.stdout)["inner"]
    return [node for node in nodes if node.get("name", "").startswith("rlx_")]


def _members(node, kind):
    return [member for member in node.get("inner", []) if member["kind"] == kind]


def _evaluate(rlx, expressions):
    lines = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    program = native.build(rlx, f"{PRELUDE}#include <stdio.h>\nint main(void) {{\n{lines}}}\n", "c")
    printed = subprocess.run([program], stdout=subprocess.PIPE, text=True, check=True).stdout
    return printed.split()


def declarations(rlx):
    """As {"struct rlx_dim": ["0: int64_t min", ...], "function rlx_version": [its type]}.

    A struct ends with its size.
    """
    found = {}
    expressions = []

    def value_of(expression):
        expressions.append(expression)
        return f"{{{len(expressions) - 1}}}"

    for node in _public_nodes():
        name = node["name"]
        if node["kind"] in ("FunctionDecl", "TypedefDecl"):
            role = "function" if node["kind"] == "FunctionDecl" else "typedef"
            found[f"{role} {name}"] = [node["type"]["qualType"]]
        elif node["kind"] == "EnumDecl":
            names = [member["name"] for member in _members(node, "EnumConstantDecl")]
            found[f"enum {name}"] = [f"{each} = {value_of(each)}" for each in names]
        elif fields := _members(node, "FieldDecl"):
            found[f"struct {name}"] = [
                value_of(f"offsetof(struct {name}, {field['name']})")
                + f": {field['type']['qualType']} {field['name']}"
                for field in fields
            ] + [value_of(f"sizeof(struct {name})") + ": end"]
    values = _evaluate(rlx, expressions)
    return {head: [member.format(*values) for member in members] for head, members in found.items()}
