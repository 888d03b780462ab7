"""The records of the schema and of the C headers, and what may be added to them."""

import json
import tempfile
from pathlib import Path

import c_interface
import plan_schema

from harness import Programs

RECORDS = Path(__file__).resolve().parent / "records"
C_RECORD = RECORDS / "c-interface.json"


def schema_record(version):
    return RECORDS / f"plan-format-{version}.json"


def is_released(version):
    return schema_record(version).exists()


def read(path):
    return json.loads(path.read_text())


def _is_extension(head, recorded, current):
    if recorded[0] == "0: size_t struct_size":
        # A new field must start where the old struct ended, and not in its padding: that leaves
        # struct_size as it was, so a library couldn't tell whether the caller has the field.
        *fields, end = recorded
        if current[: len(fields)] != fields:
            return False
        return int(current[len(fields)].split(":")[0]) >= int(end.split(":")[0])
    if head.startswith("table"):
        # Earlier plans lack the new fields.
        added = current[len(recorded) :]
        return current[: len(recorded)] == recorded and "required" not in "".join(added)
    if head.startswith("enum") and all("=" in member for member in current):
        # Each is recorded with its value, so a new one may fill a gap.
        return set(recorded) <= set(current)
    if head.startswith(("enum", "union")):
        return current[: len(recorded)] == recorded
    return current == recorded


def broken(recorded, current):
    """The recorded declarations that are gone, or changed other than by a permitted addition."""
    return [
        head
        for head, members in recorded.items()
        if head not in current or not _is_extension(head, members, current[head])
    ]


def _write(path, declarations):
    path.write_text(json.dumps(declarations, indent=1) + "\n")
    print(f"wrote records/{path.name}")


def record_schema():
    record = schema_record(plan_schema.format_version())
    if not record.exists():
        _write(record, plan_schema.promised())


def record_c_interface():
    with tempfile.TemporaryDirectory() as scratch:
        current = c_interface.declarations(Programs(Path(scratch)))
    recorded = read(C_RECORD) if C_RECORD.exists() else {}
    if changed := broken(recorded, current):
        raise SystemExit(f"the C headers break what was promised of: {', '.join(changed)}")
    if current != recorded:
        _write(C_RECORD, current)
