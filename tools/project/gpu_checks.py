"""Runs every check that needs a GPU, or a CPU with AVX-512. A bundle's ./run starts it."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tools.project.setup.environment import ROOT

_TESTS = "tests/end_to_end"
_BACKEND = f"{_TESTS}/operators/test_onnx_backend.py"
_NATIVE = f"{_TESTS}/native"
_STORED = "tests/compatibility/test_stored_plans.py::test_it_gives_its_outputs"
_DEVICE = [f"{_TESTS}/{folder}" for folder in ("cuda", "generation", "control")]
_MEMCHECK = [
    *("compute-sanitizer", "--tool=memcheck", "--target-processes=all", "--error-exitcode=1"),
    # Tests provoke refusals, and CUDA tells a kernel's number of parameters only by one.
    "--report-api-errors=no",
]


@dataclass(frozen=True)
class _Part:
    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)


def _pytest(share_of_cores: float, *arguments: str) -> list[str]:
    workers = max(1, round(share_of_cores * len(os.sched_getaffinity(0))))
    options = ["-p", "in_process", "-p", "no:cacheprovider", "-rfEs", "-n", str(workers)]
    return [sys.executable, "-m", "pytest", *options, *arguments]


def _parts() -> dict[str, _Part]:
    others = [f"--ignore={path}" for path in (*_DEVICE, _BACKEND, _NATIVE)]
    checked = [f"{_TESTS}/cuda", f"{_TESTS}/generation/test_generation.py", _STORED]
    generation = [f"{_TESTS}/generation/test_{name}.py" for name in ("decoding", "kept_cache")]
    # The driver would compile cuBLASLt's and cuDNN's PTX too, for minutes.
    own_kernels = "(not test_precision or attention) and not rows"
    parts = {
        "device": _Part(_pytest(0.4, *_DEVICE, _STORED)),
        "python": _Part(_pytest(0, "tests/python/test_python_cuda.py")),
        "operators": _Part(_pytest(0.5, _TESTS, *others)),
        "backend": _Part(_pytest(0.4, _BACKEND)),
        "native": _Part(
            _pytest(0.3, _NATIVE, f"{_TESTS}/operators/test_random_graphs.py::test_random_graph"),
            {"RLX_COMPILE_FLAGS": "", "RLX_KERNEL_SEEDS": "0:200"},
        ),
        "memcheck": _Part([*_MEMCHECK, *_pytest(0.4, *checked, "-k", "not test_case")]),
        "memcheck_generation": _Part(
            [*_MEMCHECK, *_pytest(0.2, *generation, "-k", "not any_history")]
        ),
        "ptx": _Part(
            _pytest(0, f"{_TESTS}/cuda/test_cuda_kernels.py", "-k", own_kernels),
            {"CUDA_FORCE_PTX_JIT": "1", "RLX_TEST_CUDA_ARCH": "sm_80"},
        ),
    }
    for program in sorted((ROOT / "build" / "tests").glob("*_kernel_tests")):
        parts[program.name] = _Part([str(program)])
    return parts


def _passes(name: str, part: _Part, folder: Path, seconds: float) -> bool:
    log, start = folder / f"{name}.log", time.monotonic()
    variables = {"RLX_COMPILE_FLAGS": "--target cuda", "OMP_NUM_THREADS": "1", **part.variables}
    with log.open("w") as output:
        process = subprocess.Popen(
            part.command,
            cwd=ROOT,
            env=os.environ | variables,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        verdict = "passed" if process.wait(seconds) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        verdict = "OUT OF TIME"
        # On an interrupt, pytest still reports what it has found.
        os.killpg(process.pid, signal.SIGINT)
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    ending = "; ".join(log.read_text(errors="replace").strip().splitlines()[-2:])[-200:]
    print(f"{name}: {verdict} in {time.monotonic() - start:.0f} s: {ending}", flush=True)
    return verdict == "passed"


def main() -> int:
    parts = _parts()
    parser = argparse.ArgumentParser(prog="./run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--logs", type=Path, default=ROOT / "logs", help="a folder for the logs")
    parser.add_argument("--seconds", type=float, default=540, help="the limit for each part")
    options = parser.parse_args()
    if unknown := set(options.names) - set(parts):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    if subprocess.run("nvidia-smi --list-gpus", shell=True, check=False).returncode != 0:
        parser.exit(1, "./run: this machine has no GPU, so its checks would only be skipped\n")
    options.logs.mkdir(parents=True, exist_ok=True)
    names = options.names or list(parts)
    with ThreadPoolExecutor(len(names)) as pool:
        verdicts = list(
            pool.map(lambda name: _passes(name, parts[name], options.logs, options.seconds), names)
        )
    print(f"{sum(verdicts)} of {len(names)} parts passed; the logs are in {options.logs}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
