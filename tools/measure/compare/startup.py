"""Time to the first answer, and peak memory, beside ONNX Runtime's, each in a fresh process."""

import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from models.registry import ensure
from tools.project.programs import call

# Python's start, its imports and the memory that they take are not counted against the peer.
_PEER = """
import os, resource, sys, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime
inputs = dict(numpy.load(sys.argv[2]))
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
start = time.perf_counter()
onnxruntime.InferenceSession(sys.argv[1], options).run(None, inputs)
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(seconds, int(peak.split()[1]) * 1024 - before)
"""


@dataclass(frozen=True)
class Start:
    milliseconds: float
    mebibytes: float


def _medians(reports: list[str]) -> Start:
    """From reports that end in seconds and bytes."""
    seconds, sizes = zip(*(map(float, report.split()[-2:]) for report in reports), strict=True)
    return Start(1e3 * statistics.median(seconds), statistics.median(sizes) / 2**20)


def measure(name: str, threads: int, rounds: int) -> tuple[Start, Start]:
    """Ours, and ONNX Runtime's."""
    folder = ensure(name)
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("usage.py"))]
    peer = [sys.executable, "-c", _PEER, str(folder.model), str(folder.inputs()), str(threads)]
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        plan = Path(scratch) / "model.plan"
        call("rlxc", folder.model, "-o", plan)
        for _ in range(rounds):
            ours.append(
                call(
                    "rlx-run", plan, "-i", folder.inputs(), "--threads", threads, launcher=launcher
                )
            )
            theirs.append(subprocess.check_output(peer, text=True))
    return _medians(ours), _medians(theirs)
