"""The program rlxc-verify."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec


def main(arguments: Sequence[str] | None = None) -> int:
    missing = [name for name in ("onnx", "onnxruntime") if find_spec(name) is None]
    if missing:
        print(
            f"rlxc-verify: it needs {' and '.join(missing)}\n  pip install {' '.join(missing)}",
            file=sys.stderr,
        )
        return 1
    from rlxc._verify.program import run

    return run(arguments)
