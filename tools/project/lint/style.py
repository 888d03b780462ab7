"""Runs clang-format, ruff and mypy over the repository, and reports every one that fails."""

import argparse
import subprocess
import sys

from tools.project.setup.environment import CACHE, ROOT


def _files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    listing = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="rewrite what can be fixed mechanically")
    fix = parser.parse_args().fix

    cpp = _files("*.c", "*.cc", "*.h", "*.hpp", "*.cu", "*.cuh")
    typed = _files("*.py", "*.pyi", "tools/dev", ":!tests/")
    commands = [
        ["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *cpp],
        ["ruff", "format", "--quiet", *([] if fix else ["--diff"])],
        ["ruff", "check", "--quiet", *(["--fix"] if fix else [])],
        ["mypy", "--cache-dir", str(CACHE / "mypy"), *typed],
    ]
    failed = [
        command[0]
        for command in commands
        if subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL).returncode != 0
    ]
    if failed:
        print(f"lint: failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
