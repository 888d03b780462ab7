"""Measures sections of docs/performance.md, and rewrites them and the README's headlines."""

import argparse
import os
import sys
import time
from pathlib import Path

from tools.measure.cuda import results
from tools.measure.figures import cpu, cuda, page
from tools.project.programs import ProgramError
from tools.project.setup.environment import ROOT

_PAGE = ROOT / "docs" / "performance.md"
_README = ROOT / "README.md"


def _publish(section: str, figures: page.Figures, is_dry_run: bool) -> None:
    print(f"\n{figures.text()}\n", flush=True)
    for path, text in ((_PAGE, figures.text()), (_README, figures.headline)):
        if text is not None:
            document = page.replace(path.read_text(encoding="utf-8"), section, text)
            if not is_dry_run:
                path.write_text(document, encoding="utf-8")


def _name_other_processors(processor: str) -> None:
    document = _PAGE.read_text(encoding="utf-8")
    others = [name for name in cpu.SECTIONS if processor not in page.split(document, name)[1]]
    if others:
        remedy = f"tools/dev figures {' '.join(others)}"
        print(f"The page is for one CPU, so measure the rest here too: {remedy}", file=sys.stderr)


def _measure(names: list[str], effort: cpu.Effort, is_dry_run: bool) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: cpu.THREADS])
    for name in names:
        start = time.monotonic()
        figures = cpu.SECTIONS[name](effort)
        _publish(name, figures, is_dry_run)
        print(f"{name} took {time.monotonic() - start:.0f} s", flush=True)
    if names and not is_dry_run:
        _name_other_processors(figures.machine)


def main() -> int:
    known = ", ".join(cpu.SECTIONS)
    parser = argparse.ArgumentParser(prog="tools/dev figures", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="SECTION", help=f"of {known}; default: all, or none with --cuda"
    )
    parser.add_argument(
        "--cuda", type=Path, metavar="FILE", help="what tools.measure.cuda.compare --json wrote"
    )
    parser.add_argument("--seconds", type=float, default=1.2, help="for each engine and workload")
    parser.add_argument("--rounds", type=int, default=3, help="that share those seconds")
    parser.add_argument("--dry-run", action="store_true", help="print the tables, and write none")
    options = parser.parse_args()
    names = options.names or ([] if options.cuda else list(cpu.SECTIONS))
    if unknown := [name for name in names if name not in cpu.SECTIONS]:
        parser.error(f"no section is named {', '.join(unknown)}; choose from {known}")
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    if names and len(os.sched_getaffinity(0)) < cpu.THREADS:
        parser.error(f"measuring takes {cpu.THREADS} cores")

    try:
        if options.cuda:
            _publish("cuda", cuda.section(results.load(options.cuda)), options.dry_run)
        _measure(names, cpu.Effort(options.seconds, options.rounds), options.dry_run)
    except (page.FiguresError, ProgramError, OSError, ValueError) as error:
        print(f"figures: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
