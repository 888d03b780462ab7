"""Checks real models: answers against ONNX Runtime, and what compiling and loading them costs."""

import argparse
import shlex
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from models.cache import ModelFolder
from models.registry import GROUPS, ensure, parse_names
from tools.measure.compare import voice_stream
from tools.measure.compare.accuracy import MismatchError, require_right_answer
from tools.measure.compare.reference import OnnxRuntime
from tools.measure.compare.table import markdown_heading, markdown_row
from tools.project.programs import Plan, ProgramError, call

_COLUMNS = ["error", "compile s", "compile MB", "load ms", "allocations", "arena/peak"]
_LOAD_MILLISECONDS = 5
_RESNET_COMPILE_SECONDS = 3
_ARENA_OVER_PEAK = 1.2


@dataclass
class Findings:
    cells: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def record(self, column: str, text: str, value: float, limit: float | None) -> None:
        self.cells[column] = text
        if limit is not None and value > limit:
            self.faults.append(f"{column} is {text}, over the limit of {limit:g}")


def _compile(folder: ModelFolder, plan: Plan, options: argparse.Namespace, found: Findings) -> None:
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("usage.py"))]
    flags = shlex.split(options.flags)
    usage = call("rlxc", folder.model, "-o", plan.path, *flags, launcher=launcher)
    seconds, resident_bytes = map(float, usage.split())
    timed = folder.path.name.startswith("resnet50") and not options.untimed
    found.record("compile s", f"{seconds:.2f}", seconds, _RESNET_COMPILE_SECONDS if timed else None)
    model_megabytes = sum(file.stat().st_size for file in folder.path.glob("model.onnx*")) / 1e6
    megabytes = resident_bytes / 1e6
    found.record("compile MB", f"{megabytes:.0f}", megabytes, round(2.5 * model_megabytes + 200))


def _check_answers(folder: ModelFolder, plan: Plan, found: Findings) -> None:
    name = folder.path.name
    reference = OnnxRuntime(folder.model, 1)
    errors = []
    for index, inputs in enumerate(folder.all_inputs()):
        one, two = (plan.run(inputs, "--threads", threads, "--seed", 0) for threads in (1, 2))
        if any(one[output].tobytes() != two[output].tobytes() for output in one):
            found.faults.append(f"{inputs.name}: the bits differ between 1 and 2 threads")
        try:
            errors.append(require_right_answer(name, index, one, reference))
        except MismatchError as error:
            raise MismatchError(f"{inputs.name}: {error}") from None
    if name == "silero_vad":
        errors.append(voice_stream.check(folder, plan, reference))
    found.cells["error"] = f"{max(errors):.1e}"


def _check_costs(folder: ModelFolder, plan: Plan, untimed: bool, found: Findings) -> None:
    report = plan.bench(folder.inputs(), threads=2, seconds=0.01)
    timed = folder.path.name in GROUPS["models"] + GROUPS["dynamo"] and not untimed
    load = report["load_ms"]
    found.record("load ms", f"{load:.2f}", load, _LOAD_MILLISECONDS if timed else None)
    allocations = report["allocations_per_run"]
    found.record("allocations", f"{allocations:g}", allocations, 0)
    description = plan.inspect()
    if description.get("peak_live_bytes"):  # Known for static or bounded shapes only.
        ratio = description["arena_bytes"] / description["peak_live_bytes"]
        found.record("arena/peak", f"{ratio:.2f}", ratio, _ARENA_OVER_PEAK)


def _check(name: str, options: argparse.Namespace) -> Findings:
    found = Findings()
    folder = ensure(name)
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch) / "model.plan")
        try:
            _compile(folder, plan, options, found)
            _check_answers(folder, plan, found)
            _check_costs(folder, plan, options.untimed, found)
        except (ProgramError, MismatchError) as error:
            found.faults.append(str(error))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-models", description=__doc__)
    parser.add_argument("names", nargs="*", help="models or groups; default: all")
    parser.add_argument("--flags", default="", help="for rlxc, as in --flags=-O0")
    parser.add_argument("--untimed", action="store_true", help="on a busy machine: no time limits")
    options = parser.parse_args()
    names = parse_names(parser, options.names or ["all"])

    print(markdown_heading("model", [*_COLUMNS, "result"]))
    faults = {}
    for name in names:
        found = _check(name, options)
        cells = [found.cells.get(column, "") for column in _COLUMNS]
        print(markdown_row(name, [*cells, "FAILED" if found.faults else "ok"]), flush=True)
        if found.faults:
            faults[name] = found.faults
    for name, messages in faults.items():
        print(f"\n{name}:", *messages, sep="\n")
    print(f"\n{len(names) - len(faults)} of {len(names)} models pass")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
