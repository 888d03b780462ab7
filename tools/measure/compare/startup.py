"""Time to the first answer, and peak memory, beside ONNX Runtime's, each in a fresh process."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from models.registry import ensure, parse_names
from tools.measure.compare.table import markdown_heading, markdown_row
from tools.project.programs import call

_COLUMNS = ["rlx ms", "ORT ms", "rlx MiB", "ORT MiB"]
_ROUNDS = 3
# Python's start, its imports and the memory that they take are not counted against the peer.
_PEER = """
import os, resource, sys, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime
inputs = dict(numpy.load(sys.argv[2]))
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
start = time.perf_counter()
onnxruntime.InferenceSession(sys.argv[1]).run(None, inputs)
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(seconds, int(peak.split()[1]) * 1024 - before)
"""


def _medians(reports: list[str]) -> tuple[float, float]:
    """Milliseconds and MiB, from reports that end in seconds and bytes."""
    seconds, sizes = zip(*(map(float, report.split()[-2:]) for report in reports), strict=True)
    return 1e3 * statistics.median(seconds), statistics.median(sizes) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="models or groups; default: models")
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("usage.py"))]
    names = parse_names(parser, parser.parse_args().names or ["models"])
    print(markdown_heading("model", _COLUMNS))
    for name in names:
        folder = ensure(name)
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as scratch:
            plan = Path(scratch) / "model.plan"
            call("rlxc", folder.model, "-o", plan)
            peer = [sys.executable, "-c", _PEER, str(folder.model), str(folder.inputs())]
            for _ in range(_ROUNDS):
                ours.append(call("rlx-run", plan, "-i", folder.inputs(), launcher=launcher))
                theirs.append(subprocess.check_output(peer, text=True))
        pairs = zip(_medians(ours), _medians(theirs), strict=True)
        print(markdown_row(name, [f"{value:.0f}" for pair in pairs for value in pair]), flush=True)


if __name__ == "__main__":
    main()
