"""The schema and the C headers only gain what their rules allow."""

import os
import shutil
import subprocess

import c_interface
import native
import plan_schema
import pytest
from promises import C_RECORD, broken, is_released, read, schema_record
from stored_plans import HERE, PLANS

from harness import BIN

VERSION = plan_schema.format_version()


@pytest.mark.parametrize("version", range(1, VERSION + is_released(VERSION)))
def test_the_schema_is_append_only(version):
    assert broken(read(schema_record(version)), plan_schema.promised()) == []


def test_an_addition_to_the_schema_has_a_new_format_version():
    """An earlier runtime would ignore a field that it doesn't know, and give a wrong answer."""
    released = VERSION if is_released(VERSION) else VERSION - 1
    is_as_released = plan_schema.promised() == read(schema_record(released))
    assert is_as_released or released < VERSION, "raise kFormatVersion"


@pytest.mark.skipif(not shutil.which("clang-22"), reason="clang is in the build environment only")
def test_the_c_headers_only_gain(rlx):
    current = c_interface.declarations(rlx)
    assert broken(read(C_RECORD), current) == []
    assert current == read(C_RECORD), "record the additions with add.py"


def test_the_library_exports_the_recorded_functions_and_nothing_else():
    command = [os.environ.get("NM", "nm"), "--dynamic", "--defined-only", "--portability"]
    listing = subprocess.check_output([*command, BIN.parent / "lib" / "librlx.so"], text=True)
    exported = {line.split()[0] for line in listing.splitlines()}
    functions = {head.split()[1] for head in read(C_RECORD) if head.startswith("function")}
    assert exported == functions - {"rlx_plugin_functions"}  # A plug-in defines that.


def test_callers_with_earlier_and_later_headers(rlx):
    program = native.build(rlx, (HERE / "struct_sizes.c").read_text(), "c")
    subprocess.run(
        [program, PLANS / "endurance" / "model.plan", PLANS / "host_calls" / "model.plan"],
        check=True,
    )


SIZED = ["0: size_t struct_size", "8: int a", "16: end"]


@pytest.mark.parametrize(
    ("head", "recorded", "current", "is_allowed"),
    [
        ("table T", ["a: int"], ["a: int", "b: int"], True),
        ("table T", ["a: int"], ["b: int", "a: int"], False),
        ("table T", ["a: int"], ["a: int = 1"], False),
        ("table T", ["a: int"], ["a: int", "b: string (required)"], False),
        ("union U", ["A", "B"], ["A", "B", "C"], True),
        ("union U", ["A", "B"], ["A"], False),
        ("struct S", ["a: int"], ["a: int", "b: int"], False),
        ("struct s", ["0: int a", "4: end"], ["0: int a", "4: int b", "8: end"], False),
        ("struct s", SIZED, [*SIZED[:2], "16: size_t b", "24: end"], True),
        ("struct s", SIZED, [*SIZED[:2], "12: int b", "16: end"], False),
        ("function f", ["void (int)"], ["void (long)"], False),
        ("enum rlx_e", ["A = 1", "C = 3"], ["A = 1", "B = 2", "C = 3"], True),
        ("enum rlx_e", ["A = 1", "C = 2"], ["A = 1", "B = 2", "C = 3"], False),
    ],
)
def test_the_rules(head, recorded, current, is_allowed):
    assert broken({head: recorded}, {head: current}) == ([] if is_allowed else [head])
    assert broken({head: recorded}, {}) == [head]
