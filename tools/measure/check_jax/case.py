"""A model beside the JAX function that it must agree with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
import onnx.parser

from models.cache import Array, save_arrays
from tools.measure.compare.accuracy import require_match
from tools.project.programs import Plan, call


def normal(seed: int, *shape: int) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21, "ai.rlx": 1]>' + graph)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    function: Callable[..., Any]
    argument_sets: Sequence[Sequence[Array]]

    def compile(self, folder: Path, *flags: str) -> Plan:
        plan = Plan(folder / "model.plan")
        onnx.save(self.model, folder / "model.onnx")
        call("rlxc", folder / "model.onnx", "-o", plan.path, *flags)
        return plan

    def save_inputs(self, folder: Path, arguments: Sequence[Array]) -> Path:
        names = [item.name for item in self.model.graph.input]
        save_arrays(folder / "inputs.npz", dict(zip(names, arguments, strict=True)))
        return folder / "inputs.npz"

    def check(self, folder: Path) -> float:
        """The largest error, with and without -O0. Raises MismatchError or ProgramError."""
        names = [item.name for item in self.model.graph.output]
        function = jax.jit(self.function)
        errors = []
        for flags in (["-O0"], []):
            plan = self.compile(folder, *flags)
            for arguments in self.argument_sets:
                results = map(np.asarray, jax.tree.leaves(function(*arguments)))
                actual = plan.run(self.save_inputs(folder, arguments))
                errors.append(require_match(actual, dict(zip(names, results, strict=True))))
        return max(errors)
