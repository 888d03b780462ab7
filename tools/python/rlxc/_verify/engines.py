"""The two engines, each made to return any tensors of the model."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import rlxc
from rlxc._verify.common import Arrays, VerifyError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_FATAL_ONLY = 4


class Reference:
    """ONNX Runtime on the CPU, with its rewrites off, so that each node computes what it says."""

    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path,
        outputs: Sequence[str],
        labels: Mapping[str, Sequence[int | str]],
    ) -> None:
        """`labels` are those of the outputs that a ZipMap gives, in the order of their columns."""
        if onnxruntime.InferenceSession is rlxc.InferenceSession:
            raise VerifyError("rlxc.onnxruntime stands in for ONNX Runtime in this process")
        self._labels = labels
        declared = {value.name for value in model.graph.output}
        added = [onnx.ValueInfoProto(name=name) for name in outputs if name not in declared]
        # Protobuf merges concatenated messages, which leaves the caller's model as it is.
        addition = onnx.ModelProto(graph=onnx.GraphProto(output=added))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder)
        )
        self._outputs = list(outputs)
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString() + addition.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
            )
        except Exception as error:  # Its errors share no narrower base.
            raise VerifyError(f"ONNX Runtime can't load it: {error}") from error

    def values(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            return list(self._session.run(self._outputs, inputs))
        except Exception as error:
            raise VerifyError(f"ONNX Runtime can't run it: {error}") from error

    def run(self, inputs: Arrays) -> Arrays:
        """Leaves out sequences, and optionals that are empty. A ZipMap's rows become a tensor."""
        named = dict(zip(self._outputs, self.values(inputs), strict=True))
        for name in named.keys() & self._labels.keys():
            rows = [[row[label] for label in self._labels[name]] for row in named[name]]
            named[name] = np.array(rows, np.float32).reshape(-1, len(self._labels[name]))
        return {name: value for name, value in named.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True)
class Subject:
    """rlxc, with the user's flags."""

    path: Path
    flags: Sequence[str]
    threads: int
    # Every plan of a search must draw the same numbers.
    seed: int = 0

    def compile(self, outputs: Sequence[str] = ()) -> rlxc.Model:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rlxc.CompileWarning)
            return rlxc.compile(
                self.path,
                outputs=outputs,
                flags=self.flags,
                threads=self.threads,
                seed=self.seed,
                cache=False,
            )
