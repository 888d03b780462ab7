"""What a stored plan is made from. The recipes_*.py files hold the recipes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from harness import parse

RECIPES = {}


@dataclass
class Recipe:
    model: onnx.ModelProto | Path
    inputs: dict
    # From the inputs to the outputs, without rlx. None stands for ONNX Runtime.
    reference: Callable[[dict], dict] | None = None
    flags: list = field(default_factory=list)
    run_flags: list = field(default_factory=list)
    # The inputs of a run before this one, whose state is saved.
    earlier_inputs: dict | None = None
    needs: str = ""
    # How far later versions may be from the stored outputs, and those from the reference's.
    tolerance: float = 1e-4
    reference_tolerance: float | None = None


def recipe(function):
    """Registers a function that returns a Recipe. Its name is that of the plan's folder."""
    RECIPES[function.__name__] = function
    return function


def model_of(signature, body, outputs, opset=21, **weights):
    """A model whose outputs, named in one string, have the types that its nodes give them."""
    model = parse(f"g ({signature}) => () {{ {body} }}", opset, **weights)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


def integers(dtype, low, high, *shape):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)
