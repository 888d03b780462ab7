"""The folders of plans/, and how one is run.

Each holds model.plan, inputs.npz, expected.npz and run.json, and perhaps saved.state.
"""

import json
import subprocess
from pathlib import Path

import native
import numpy as np

from harness import TIMEOUT_SECONDS, Plan, load_arrays

HERE = Path(__file__).resolve().parent
PLANS = HERE / "plans"
FOLDERS = sorted(plan.parent for plan in PLANS.glob("*/model.plan"))


def settings(folder):
    """`flags` for rlx-run, the `tolerance`, and what it `needs`: cuda, onednn or application."""
    return json.loads((folder / "run.json").read_text())


def _run_in_application(rlx, folder):
    program = native.build(rlx, (HERE / "application.c").read_text(), "c")
    chunks = load_arrays(folder / "inputs.npz")["chunks"]
    written = subprocess.run(
        [program, folder / "model.plan"],
        input=chunks.tobytes(),
        stdout=subprocess.PIPE,
        timeout=TIMEOUT_SECONDS,
        check=True,
    ).stdout
    return {"rows": np.frombuffer(written, np.float32).reshape(-1, chunks.shape[1])}


def run(rlx, folder, *flags):
    """The outputs of a stored plan, by name."""
    if settings(folder)["needs"] == "application":
        return _run_in_application(rlx, folder)
    if (folder / "saved.state").exists():
        flags += ("--load-state", folder / "saved.state")
    plan = Plan(rlx, folder / "model.plan")
    return plan.run(folder / "inputs.npz", *flags, *settings(folder)["flags"])
