"""A plan's outputs as the ONNX model gives them: with repeats, and a ZipMap's as dictionaries."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rlxc import _native
from rlxc._arrays import Array
from rlxc._errors import Error
from rlxc._structures import Structures

# The compiler adds it to the metadata of a model that has either.
OUTPUTS_KEY = "ai.rlx.outputs"


def is_zip_map_notice(notice: str) -> bool:
    return notice.endswith("not a list of maps")


class OnnxOutputs:
    def __init__(self, plan: _native.Plan) -> None:
        of_plan = dict.fromkeys(tensor[0] for tensor, _ in Structures(plan).outputs)
        entries = json.loads(plan.metadata().get(OUTPUTS_KEY, "[]"))
        entries = [entry for entry in entries if entry["name"] in of_plan]
        listed = [entry["name"] for entry in entries]
        self.names: list[str] = listed + [name for name in of_plan if name not in listed]
        self.labels: dict[str, list[Any]] = {
            entry["name"]: entry["labels"] for entry in entries if "labels" in entry
        }

    def _dictionaries(self, name: str, scores: Array) -> list[dict[Any, float]]:
        labels = self.labels[name]
        if scores.ndim not in (1, 2) or scores.shape[-1] != len(labels):
            raise Error(
                f'output "{name}": its ZipMap has {len(labels)} labels, '
                f"but scores of shape {list(scores.shape)}"
            )
        # ONNX Runtime's dictionaries are in the order of their keys.
        columns = sorted({label: column for column, label in enumerate(labels)}.items())
        rows = scores.tolist() if scores.ndim == 2 else [scores.tolist()]
        return [{label: row[column] for label, column in columns} for row in rows]

    def values(self, arrays: Mapping[str, Array], names: Sequence[str] | None = None) -> list[Any]:
        return [
            self._dictionaries(name, arrays[name]) if name in self.labels else arrays[name]
            for name in names or self.names
        ]
