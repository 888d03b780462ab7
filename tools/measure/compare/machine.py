"""Names what a figure was measured on."""

import importlib.metadata
import platform
import re
import tempfile
from pathlib import Path

from tools.project.programs import Plan, call
from tools.project.setup.environment import ROOT

TITLES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ctranslate2": "CTranslate2",
    "onnxruntime-genai": "onnxruntime-genai",
    "jax": "JAX",
    "numpy": "NumPy",
    "scipy": "SciPy",
}


def _instruction_set() -> str:
    digits = ROOT / "models" / "digits"
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch) / "model.plan")
        call("rlxc", digits / "model.onnx", "-o", plan.path)
        return str(plan.bench(digits / "inputs.npz", 1, 0.001)["instruction_set"])


def processor() -> str:
    """With its family and model, since a virtual machine gives many processors one name."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    numbers = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    details = ", ".join([*numbers, _instruction_set()]).removeprefix("cpu ")
    return f"{fields.get('model name', platform.machine())} ({details})"


def versions(peers: list[str]) -> str:
    theirs = [f"{TITLES[peer]} {importlib.metadata.version(peer)}" for peer in peers]
    return ", ".join([call("rlxc", "--version").strip(), *theirs])
