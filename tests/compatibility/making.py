"""Makes the stored plan of each recipe that has none, and never changes one that exists."""

import importlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from recipe import RECIPES
from stored_plans import HERE, PLANS, run

from harness import Programs, assert_outputs, onnx_runtime


def make(rlx, recipe, folder):
    plan = rlx.compile(recipe.model, *recipe.flags)
    shutil.copy(plan.path, folder / "model.plan")
    np.savez_compressed(folder / "inputs.npz", **recipe.inputs)
    settings = {"flags": recipe.run_flags, "tolerance": recipe.tolerance, "needs": recipe.needs}
    (folder / "run.json").write_text(json.dumps(settings) + "\n")
    if recipe.earlier_inputs is not None:
        plan.run(recipe.earlier_inputs, "--save-state", folder / "saved.state")

    if recipe.reference is None:
        outputs = onnx_runtime(recipe.model, recipe.inputs)
    else:
        outputs = recipe.reference(recipe.inputs)
    # A CUDA plan may be made where it can't run, so it keeps the reference's outputs. For the
    # others their own are the finer record, since weights may have been rounded.
    if recipe.needs != "cuda":
        reference, outputs = outputs, run(rlx, folder)
        tolerance = recipe.reference_tolerance or recipe.tolerance
        assert_outputs(outputs, reference, tolerance, tolerance)
    np.savez_compressed(folder / "expected.npz", **outputs)


def all_recipes():
    for path in sorted(HERE.glob("recipes_*.py")):
        importlib.import_module(path.stem)
    return RECIPES


def add_plans(plans=PLANS, known=()):
    for name, recipe in all_recipes().items():
        if name in known or (plans / name).exists():
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / name
            folder.mkdir()
            make(Programs(Path(scratch)), recipe(), folder)
            shutil.copytree(folder, plans / name)
        print(f"added plans/{name}")
