"""The plan's schema as data, and which parts of it a plan uses."""

import functools
import json
import re
import struct
import subprocess

from harness import ROOT

SCHEMAS = ROOT / "schemas"
# Fields that hold the number of an enumerator which is declared outside the schema.
NUMBERED_FIELDS = {
    "function": ("Function", "program.h"),
    "element_type": ("ElementType", "element_type.h"),
    "reduction": ("Reduction", "reduction_kinds.h"),
    "mode": ("ScatterMode", "scatter_mode.h"),
    "factorization": ("Factorization", "factorization.h"),
    "pooling": ("Pooling", "cpu/dense/pooling.h"),
    "format": ("BlockFormat", "cpu/blocked/layout.h"),
}


def _without_comments(path):
    return re.sub(r"//.*", "", path.read_text())


def _members(body):
    return [" ".join(member.split()) for member in re.split("[;,]", body) if member.strip()]


def format_version():
    header = (ROOT / "runtime" / "plan" / "plan_header.h").read_text()
    return int(re.search(r"kFormatVersion = (\d+)", header).group(1))


def _enumerators(name, header):
    text = _without_comments(ROOT / "kernels" / header)
    if name == "Function":
        return re.findall(r'ROW\((\w+), "', text)
    return _members(re.search(rf"enum class {name} : uint8_t {{(.*?)}}", text, re.DOTALL).group(1))


@functools.cache
def declarations():
    """As {"table Copy": ["source: Operand (required)", ...]}, with the members in order."""
    found = {}
    for path in sorted(SCHEMAS.rglob("*.fbs")):
        pattern = r"^((?:table|struct|enum|union) [^{]*){(.*?)}"
        for head, body in re.findall(pattern, _without_comments(path), re.DOTALL | re.MULTILINE):
            found[" ".join(head.split())] = _members(body)
    for name, header in NUMBERED_FIELDS.values():
        found[f"enum {name} : ubyte"] = _enumerators(name, header)
    return found


def promised():
    """The declarations, and those of the parameters that a plan's code was compiled for."""
    text = _without_comments(ROOT / "kernels" / "cuda" / "arguments.h")
    found = {"device constants": re.findall(r"^(?:constexpr|using) (.*);", text, re.MULTILINE)}
    for head, body in re.findall(
        r"^((?:struct|enum) [^{]*){(.*?)}", text, re.DOTALL | re.MULTILINE
    ):
        found[head + "on the device"] = _members(body)
    text = _without_comments(ROOT / "kernels" / "native_frame.h")
    found["native constants"] = re.findall(r"^(?:inline constexpr|using) (.*);", text, re.MULTILINE)
    for head, body in re.findall(r"^(struct \w+ ){(.*?)}", text, re.DOTALL | re.MULTILINE):
        found[head + "of machine code"] = [
            " ".join(member.split()) for member in body.split(";")[:-1]
        ]
    return declarations() | found


@functools.cache
def _types():
    return {head.split()[1]: (head.split()[0], members) for head, members in declarations().items()}


def _name_of(member):
    return re.match(r"\w+", member).group()


def features():
    """Every field, thunk kind and enumerator, as "Copy.source" or "ThunkKind.Copy"."""
    return {
        f"{name}.{_name_of(member)}"
        for name, (_, members) in _types().items()
        for member in members
    }


def _enumerator(enum, value):
    if isinstance(value, str):
        return value
    for position, member in enumerate(_types()[enum][1]):
        if int(member.partition("=")[2] or position) == value:
            return _name_of(member)
    return None


def _features_of(name, value):
    kind, members = _types()[name]
    if kind == "enum":
        yield f"{name}.{_enumerator(name, value)}"
        return
    for member in members:
        field, field_type = re.match(r"(\w+): \[?(\w+)", member).groups()
        if field_type == "ubyte" and field in NUMBERED_FIELDS:
            field_type = NUMBERED_FIELDS[field][0]
        field_kind = _types().get(field_type, [None])[0]
        # flatc leaves out a table's fields that have their default.
        if field in value:
            yield f"{name}.{field}"
        elif field_kind != "enum":
            continue
        if field_kind == "union":
            yield f"{field_type}.{value[field + '_type']}"
            field_type = value[field + "_type"]
        if field_kind is not None:
            entries = value.get(field, 0)
            for entry in entries if isinstance(entries, list) else [entries]:
                yield from _features_of(field_type, entry)


def features_used(plans, scratch):
    """The features that these plan files use between them."""
    schedules = []
    for index, plan in enumerate(plans):
        content = plan.read_bytes()
        (size,) = struct.unpack_from("<Q", content, 16)
        schedules.append(scratch / f"{index}.bin")
        schedules[-1].write_bytes(content[64 : 64 + size])
    flags = ["--json", "--strict-json", "--raw-binary", "-I", SCHEMAS, "-o", scratch]
    subprocess.run(["flatc", *flags, SCHEMAS / "plan.fbs", "--", *schedules], check=True)
    used = set()
    for schedule in schedules:
        text = re.sub(r": (-?)inf\b", r": \1Infinity", schedule.with_suffix(".json").read_text())
        used.update(_features_of("Plan", json.loads(text)))
    return used
