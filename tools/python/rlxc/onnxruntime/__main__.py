"""python -m rlxc.onnxruntime SCRIPT | -m MODULE | -c CODE [ARGUMENT...]

Runs Python as it would without the first three words, but `import onnxruntime` gives
rlxc.onnxruntime, there and in the processes that it starts.
"""

import os
import sys

from rlxc.onnxruntime import _PATH


def environment() -> dict[str, str]:
    paths = filter(None, [_PATH, os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(f"usage: {__doc__}", end="", file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    if sys.flags.ignore_environment:
        print("rlxc.onnxruntime: it needs PYTHONPATH, so drop -E and -I", file=sys.stderr)
        return 2
    own = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments)]
    python_options = own[:-2] if own[-2:-1] == ["-m"] else []
    os.execve(sys.executable, [sys.executable, *python_options, *arguments], environment())


if __name__ == "__main__":
    sys.exit(main())
