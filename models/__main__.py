"""Exports models into the cache, and prints where they are."""

import argparse
import sys
import traceback

from models.registry import GROUPS, ensure, parse_names


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev models", description=__doc__)
    parser.add_argument("names", nargs="*", help="models or groups; with none, they are listed")
    arguments = parser.parse_args()
    if not arguments.names:
        for group, members in GROUPS.items():
            print(f"{group}: {' '.join(members)}")
        return 0

    failed = []
    for name in parse_names(parser, arguments.names):
        try:
            print(ensure(name).model, flush=True)
        except Exception:  # One failed download should not cost the other models.
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"could not make: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
