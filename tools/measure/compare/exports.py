"""Runs the examples of docs/exporting.md, and verifies the models that they write."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.project.programs import ProgramError, call
from tools.project.setup.environment import ROOT


def main() -> int:
    page = (ROOT / "docs" / "exporting.md").read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([sys.executable, "-c", code], cwd=scratch, check=True)
            (model,) = Path(scratch).glob("*.onnx")
            try:
                print(f"{model.name}\n{call('rlxc-verify', model, '--all')}")
            except ProgramError as error:
                print(f"{model.name}: {error}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
