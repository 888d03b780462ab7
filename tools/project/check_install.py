"""Installs the package as a user would, in empty virtual environments outside the checkout.

The wheel is built from the working tree. `pip install git+file://` takes the last commit, and sets
up a build environment of its own.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.project.setup.environment import PREFIX, ROOT

_DIGITS = ROOT / "models" / "digits"
_TOOLCHAIN = re.compile("CC$|CXX$|CMAKE_|CONDA_|PYTHONPATH|RLX_ENV|STRIP|READELF")
_USE = """
import numpy as np, pickle, rlxc
inputs, expected = dict(np.load("inputs.npz")), dict(np.load("outputs.npz"))
compiled = rlxc.compile("model.onnx", cache="cache")
for model in compiled, rlxc.load("model.plan"), pickle.loads(pickle.dumps(compiled)):
    outputs = model.run(inputs)
    assert outputs.keys() == expected.keys()
    assert all(np.array_equal(outputs[name], expected[name]) for name in expected)
"""
# Each of these needs a module, and the libraries that were bundled for it.
_USE_MODULES = """
import numpy as np, pathlib, rlxc, warnings
warnings.simplefilter("error")
def compiled(graph, **options):
    return rlxc.compile(f'<ir_version: 10, opset_import: ["" : 21]> {graph}'.encode(), **options)
code = compiled("g (double[N] x) => (double[N] y) { e = Exp(x) y = Log(e) }")
assert code.uses_native_code and np.allclose(code.run({"x": [1, 2]})["y"], [1, 2])
regex = compiled('g (string[N] x) => (bool[N] y) { y = RegexFullMatch<pattern = "a|b+">(x) }')
assert regex.run({"x": ["bb", "ab"]})["y"].tolist() == [True, False]
if pathlib.Path(rlxc.__file__).with_name("lib").joinpath("librlx_onednn.so").exists():
    outputs = rlxc.compile("model.onnx", kernels="onednn").run(dict(np.load("inputs.npz")))
    for name, expected in np.load("outputs.npz").items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)
"""
_USE_AS_ONNX_RUNTIME = """
import importlib.metadata, numpy as np, onnxruntime, rlxc.provider, sys
assert onnxruntime.__name__ == sys.argv[1]
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
rlxc.provider.register()
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
providers = [rlxc.provider.get_ep_name()]
session = onnxruntime.InferenceSession("model.onnx", options, providers, enable_fallback=0)
expected = dict(np.load("outputs.npz"))
outputs = session.run(list(expected), dict(np.load("inputs.npz")))
np.testing.assert_allclose(outputs, list(expected.values()), atol=1e-5)
"""


class CheckError(Exception):
    pass


def _run(*command: str | Path, folder: Path, variables: dict[str, str]) -> str:
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if result.returncode != 0:
        raise CheckError(f"{result.stdout}{result.stderr}failed: {' '.join(map(str, command))}")
    return result.stdout


def _unactivated() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not _TOOLCHAIN.match(name)}
    folders = variables["PATH"].split(os.pathsep)
    variables["PATH"] = os.pathsep.join(name for name in folders if name != str(PREFIX / "bin"))
    return variables


def _require_self_contained(package: Path) -> None:
    """No binary may look for libraries outside the package, or need a glibc after its tag's."""
    tag = next(package.parent.glob("rlxc-*.dist-info")).joinpath("WHEEL").read_text()
    if "-none-" in tag:
        raise CheckError(f"the wheel claims to need no ABI:\n{tag}")
    newest = int(re.findall(r"manylinux_2_(\d+)", tag)[0])
    for path in [*package.glob("bin/*"), *package.rglob("*.so*")]:
        command = [os.environ["READELF"], "--dynamic", "--version-info", str(path)]
        report = _run(*command, folder=package, variables=dict(os.environ))
        folders = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", report)).split(":")
        if outside := [name for name in folders if name and not name.startswith("$ORIGIN")]:
            raise CheckError(f"{path} looks for libraries in {outside}")
        if max(map(int, re.findall(r"GLIBC_2\.(\d+)", report)), default=0) > newest:
            raise CheckError(f"{path} needs a glibc after 2.{newest}")


def _check(python: Path, requirement: str, folder: Path) -> None:
    print(f"pip install {requirement}", flush=True)
    folder.mkdir()
    scripts = folder / "venv" / "bin"
    _run(python, "-m", "venv", "venv", folder=folder, variables=_unactivated())
    _run(scripts / "pip", "install", requirement, folder=folder, variables=_unactivated())
    for name in ("model.onnx", "inputs.npz"):
        shutil.copy(_DIGITS / name, folder)
    commands = [
        ["rlxc", "model.onnx", "-o", "model.plan"],
        ["rlx-run", "model.plan", "-i", "inputs.npz", "-o", "outputs.npz"],
        ["rlx-bench", "model.plan", "--seconds", "0.01"],
        ["rlx-inspect", "model.plan", "--verify"],
        ["python", "-c", _USE],
        ["python", "-c", _USE_MODULES],
        ["python", "-m", "rlxc.onnxruntime", "-c", _USE_AS_ONNX_RUNTIME, "rlxc.onnxruntime"],
        ["pip", "install", "onnxruntime"],
        ["python", "-c", _USE_AS_ONNX_RUNTIME, "onnxruntime"],
    ]
    bare = {"PATH": str(scripts), "ORT_DISABLE_TELEMETRY": "1"}
    for program, *arguments in commands:
        variables = _unactivated() if program == "pip" else bare
        _run(scripts / program, *arguments, folder=folder, variables=variables)
    _require_self_contained(next(folder.glob("venv/lib/python*/site-packages/rlxc")))
    print("  the programs, the package, its modules and the provider work")


def _build_wheel(python: Path, folder: Path) -> Path:
    print("pip wheel .", flush=True)
    variables = {**_unactivated(), "RLX_ENV": str(PREFIX)}
    _run(python, "-m", "venv", "builder", folder=folder, variables=variables)
    _run("builder/bin/pip", "wheel", "--no-deps", ROOT, folder=folder, variables=variables)
    wheel = next(folder.glob("rlxc-*.whl"))
    print(f"  {wheel.name}: {wheel.stat().st_size / 1e6:.0f} MB")
    return wheel


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-python", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="default: the environment's")
    parser.add_argument("--only", choices=["wheel", "git"])
    options = parser.parse_args()
    python = Path(shutil.which(options.python) or options.python).absolute()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if options.only != "git":
                _check(python, str(_build_wheel(python, folder)), folder / "wheel")
            if options.only != "wheel":
                _check(python, f"git+{ROOT.as_uri()}", folder / "git")
    except CheckError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
