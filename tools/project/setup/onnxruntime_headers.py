"""Copies the headers of ONNX Runtime's C API from conda-forge's package into a folder."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.project.setup.environment import SetupError, install_conda_packages

_PINS = "name: headers\nchannels: [conda-forge]\ndependencies: [onnxruntime-cpp=1.24.2=*cpu]\n"
# The build waits for the last one.
_HEADERS = ("onnxruntime_ep_c_api.h", "onnxruntime_c_api.h")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        pins, prefix = Path(scratch, "environment.yml"), Path(scratch, "prefix")
        pins.write_text(_PINS)
        try:
            install_conda_packages(pins, prefix)
            folder.mkdir(parents=True, exist_ok=True)
            for name in _HEADERS:
                shutil.copyfile(prefix / "include/onnxruntime/core/session" / name, folder / name)
        except (SetupError, subprocess.CalledProcessError, OSError) as error:
            print(
                f"ONNX Runtime's headers could not be fetched: {error}\n"
                "  set RLX_ONNXRUNTIME_INCLUDE to their folder, or RLX_BUILD_PROVIDER to OFF",
                file=sys.stderr,
            )
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
