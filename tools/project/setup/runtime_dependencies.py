"""Installs the pinned FlatBuffers and Highway into a folder, for a CMake build that lacks them."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.project.setup.environment import ROOT, SetupError, install_conda_packages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    prefix = parser.parse_args().prefix.absolute()

    # Every other pin is dropped; the channels have no version.
    other_pins = re.compile(r"^ +- (?!flatbuffers=|libhwy=)(\S+=.*|pip)\n", re.MULTILINE)
    with tempfile.TemporaryDirectory() as scratch:
        pins = Path(scratch) / "environment.yml"
        pins.write_text(other_pins.sub("", (ROOT / "environment.yml").read_text()))
        try:
            install_conda_packages(pins, prefix)
        except (SetupError, subprocess.CalledProcessError, OSError) as error:
            print(f"FlatBuffers and Highway could not be installed: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
