from pathlib import Path

import pytest

from harness import COMPILE_FLAGS, Programs


@pytest.fixture
def rlx(tmp_path):
    return Programs(tmp_path)


def pytest_collection_modifyitems(items):
    if "cuda" not in COMPILE_FLAGS:
        return
    lines = Path(__file__).with_name("cpu_only.txt").read_text().splitlines()
    starts = tuple(line for line in lines if not line.startswith("#"))
    for item in items:
        if f"{item.path.name}::{item.name}".startswith(starts):
            item.add_marker(pytest.mark.skip("it is about the CPU target"))
