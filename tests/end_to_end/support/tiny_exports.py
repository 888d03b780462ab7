"""The folders that generation/make_exports.py made, and their recorded cases."""

import json
import tarfile

import numpy as np

from harness import ROOT

EXPORTS = ROOT / "tests" / "end_to_end" / "generation" / "exports"
ENCODER_DECODERS = ["t5", "bart", "whisper"]


def unpack(name, folder):
    with tarfile.open(EXPORTS / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def cases(folder):
    return {case["name"]: case for case in json.loads((folder / "cases.json").read_text())}


def change(file, **settings):
    """Rewrites these keys of a JSON file."""
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def inputs_of(case):
    arrays = {name: np.array(value) for name, value in case["inputs"].items()}
    return {name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in arrays.items()}


def tokens_of(case):
    """As a plan gives them: a row that has ended repeats its last token."""
    width = max(map(len, case["tokens"]))
    return [row + row[-1:] * (width - len(row)) for row in case["tokens"]]


def assert_tokens(plan, *chosen):
    for case in chosen:
        assert plan.run(inputs_of(case))["tokens"].tolist() == tokens_of(case), case["name"]
