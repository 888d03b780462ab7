"""The comparison with another build, and the script that writes the performance page."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness import BIN, ROOT
from tools.measure.cuda import results
from tools.measure.cuda.results import Result, Results
from tools.measure.figures import cpu, cuda, page

DOCUMENT = "a\n<!-- figures: x -->\nold\n<!-- end -->\nb\n<!-- figures: y -->\nkept\n<!-- end -->\n"


def run_module(module, *arguments, **variables):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def marked_sections(path):
    return re.findall(r"<!-- figures: (\w+) -->", path.read_text(encoding="utf-8"))


def test_only_the_section_is_replaced():
    assert page.replace(DOCUMENT, "x", r"new \1") == DOCUMENT.replace("old", r"new \1")


@pytest.mark.parametrize("mark", ["<!-- figures: x -->", "<!-- end -->"])
def test_a_lost_mark_costs_no_text(mark):
    with pytest.raises(page.FiguresError, match="figures: x"):
        page.replace(DOCUMENT.replace(mark, "", 1), "x", "new")


def test_every_section_has_its_place():
    assert marked_sections(ROOT / "docs" / "performance.md") == [*cpu.SECTIONS, "cuda"]
    assert marked_sections(ROOT / "README.md") == ["networks", "loops", "programs", "start"]


def test_numbers():
    values = [None, 0.04, 1.0, 76.14, 99.97, 20106.4]
    assert list(map(page.number, values)) == ["", "0.0400", "1.00", "76.1", "100", "20,106"]


def test_the_cuda_section(tmp_path):
    measured = [
        Result("one", "fp16", {"rlx": 1, "torch": 2, "torch.compile": 3}, 1e-3),
        Result("one", "fp32", {"rlx": 4}, 2e-6),
        Result("two", "fp16", {"rlx": 5, "torch": 6}, 3e-3),
        Result("two", "fp32", {"rlx": 7}, 1e-6),
        Result("sum", "fp32", {"rlx": 8, "torch": 9, "copy": 10}, 0, 0.5),
        Result("generate", "int8", {"rlx": 11}, 0, 0.25, [1, 16]),
    ]
    results.save(Results("A card; PyTorch 2", 7, measured), tmp_path / "cuda.json")
    printed = run_module("tools.measure.figures", "--cuda", tmp_path / "cuda.json", "--dry-run")
    assert {
        "| Network | fp16 | fp32 | PyTorch | `torch.compile` |",
        "| `one` | 1.00 | 4.00 | 2.00 | 3.00 |",
        "| `two` | 5.00 | 7.00 | 6.00 |  |",
        "| largest relative error | 3.0e-03 | 2.0e-06 |  |  |",
        "| `sum` | 8.00 | 9.00 | 50% |",
        "| int8, prompt [1, 16] | 11.0 |  | 25% |",
        "A card; PyTorch 2; 7 rounds.",
    } <= set(printed.stdout.splitlines()), printed.stderr
    with pytest.raises(page.FiguresError, match="sum"):
        cuda.section(Results("A card", 7, measured, failed=["sum"]))


@pytest.mark.parametrize("text", ["", "[]", '{"tables": []}'])
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=r"other\.json is not what"):
        results.load(tmp_path / "other.json")


def test_a_faster_baseline_is_reported(tmp_path):
    (tmp_path / "rlxc").symlink_to(BIN / "rlxc")
    (tmp_path / "rlx-bench").write_text("#!/bin/sh\necho '{\"median_ms\": 1e-9}'\n")
    (tmp_path / "rlx-bench").chmod(0o755)
    flags = ["--threads", 1, "--peers", "--seconds", 0.01, "--rounds", 2]
    flags += ["--baseline", tmp_path, "--json", tmp_path / "results.json"]
    printed = run_module("tools.measure.compare.speed", "scan_rnn", *flags, RLX_CACHE=tmp_path)
    assert "slower than the baseline: scan_rnn" in printed.stdout, printed.stderr
    (row,) = json.loads((tmp_path / "results.json").read_text())["tables"][0]["rows"]
    assert row["milliseconds"]["baseline"] == 1e-9
