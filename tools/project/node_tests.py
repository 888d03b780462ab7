"""Writes the installed onnx package's node tests into a folder, as older packages shipped them.

python -m tools.project.node_tests FOLDER
"""

import json
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def message_of(value: Any, declared: onnx.ValueInfoProto) -> Any:
    if isinstance(value, onnx.TensorProto):
        return value
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name)
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name)
    return numpy_helper.from_array(np.asarray(value), declared.name)


def write_tests(target: Path) -> None:
    """The folder appears only once it is whole."""
    draft = target.with_name(f"{target.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    # The cases overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)  # type: ignore[arg-type]
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        folder = draft / case.name
        folder.mkdir(parents=True)
        onnx.save(case.model, folder / "model.onnx")
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data_set = folder / f"test_data_set_{number}"
            data_set.mkdir()
            for kind, values, declared in (
                ("input", inputs, graph.input),
                ("output", outputs, graph.output),
            ):
                for index, value in enumerate(values):
                    (data_set / f"{kind}_{index}.pb").write_bytes(
                        message_of(value, declared[index]).SerializeToString()
                    )
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)


if __name__ == "__main__":
    write_tests(Path(sys.argv[1]))
