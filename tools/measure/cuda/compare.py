"""Checks and times CUDA plans beside PyTorch, on data in the device. Times are microseconds."""

import argparse
import copy
import multiprocessing
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from tools.measure.cuda import generation, results
from tools.measure.cuda.kernels import print_kernels
from tools.measure.cuda.results import Result, Results
from tools.measure.cuda.session import Session
from tools.measure.cuda.workloads import NETWORKS, WORKLOADS, Workload
from tools.project.programs import Plan, call

# Of the error's norm over the answer's.
_TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2, "bf16": 1e-1}
_ROUNDS = 7
_NAMES = [*WORKLOADS, generation.NAME]

Enqueue = Callable[[], object]


def _make(name: str, folder: Path) -> Workload:
    torch.manual_seed(0)
    return WORKLOADS[name](folder / f"{name}.onnx")


def _compile(name: str, folder: Path, precision: str) -> Plan:
    plan = Plan(folder / f"{name}.{precision}.plan")
    if not plan.path.exists():
        call(
            "rlxc",
            folder / f"{name}.onnx",
            "-o",
            plan.path,
            "--target",
            "cuda",
            "--precision",
            precision,
        )
    return plan


def _export(name: str, folder: Path) -> None:
    torch.set_num_threads(4)
    if name == generation.NAME:
        return generation.prepare(folder)
    for precision in _make(name, folder).precisions:
        _compile(name, folder, precision)


def _microseconds(enqueue: Enqueue, runs: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(runs):
        enqueue()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / runs


def _time(engines: dict[str, Enqueue]) -> dict[str, float]:
    """The median of alternating rounds of about 20 ms each."""
    runs = {name: max(3, int(20_000 / _microseconds(run, 3))) for name, run in engines.items()}
    rounds = [
        {name: _microseconds(run, runs[name]) for name, run in engines.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in engines}


def _in_graph(function: Any, arguments: list[Any]) -> Enqueue:
    for _ in range(3):
        function(*arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function(*arguments)
    return lambda keep=(function, arguments): graph.replay()  # type: ignore[misc]


def _peers(workload: Workload, arguments: list[Any], compiles: bool) -> dict[str, Enqueue]:
    function = workload.function
    if isinstance(function, torch.nn.Module):
        function = copy.deepcopy(function).half()
        arguments = [x.half() if x.is_floating_point() else x for x in arguments]
        if arguments[0].dim() == 4:
            function = function.to(memory_format=torch.channels_last)
            arguments = [arguments[0].contiguous(memory_format=torch.channels_last)]
    peers = {"torch": _in_graph(function, arguments)} if function is not None else {}
    if compiles:
        peers["torch.compile"] = _in_graph(torch.compile(function), arguments)
    if workload.moved_bytes:
        target = torch.empty_like(arguments[0])
        peers["copy"] = lambda: target.copy_(arguments[0])
    return peers


def _expected(name: str, workload: Workload, folder: Path, arguments: list[Any]) -> Any:
    if workload.function is not None:
        return workload.function(*arguments)
    import onnxruntime

    feeds = {key: tensor.numpy() for key, tensor in workload.inputs.items()}
    return torch.from_numpy(
        onnxruntime.InferenceSession(folder / f"{name}.onnx").run(None, feeds)[0]
    ).cuda()


def _compare(name: str, options: argparse.Namespace, found: list[Result]) -> bool:
    if name == generation.NAME:
        return generation.compare(options.folder, options.kernels, found)
    workload = _make(name, options.folder)
    if isinstance(workload.function, torch.nn.Module):
        workload.function.cuda()
    inputs = {key: tensor.cuda() for key, tensor in workload.inputs.items()}
    expected = _expected(name, workload, options.folder, list(inputs.values()))
    passes = True
    for precision in workload.precisions:
        plan = _compile(name, options.folder, precision)
        session = Session(plan.path, inputs)
        output = session.first_output()
        error = float((output - expected).norm() / expected.norm()) if workload.checks else 0.0
        engines: dict[str, Enqueue] = {"rlx": session.enqueue}
        is_first = precision == workload.precisions[0]
        if is_first:
            engines |= _peers(workload, list(inputs.values()), name in options.torch_compile)
        times = _time(engines)
        line = f"{name} {precision}: " + ", ".join(
            f"{key} {time:.1f}" for key, time in times.items()
        )
        share = None
        if workload.moved_bytes:
            share = workload.moved_bytes / times["rlx"] / (2 * inputs["x"].nbytes / times["copy"])
            line += f"; {share:.0%} of copy bandwidth"
        found.append(Result(name, precision, times, error, share))
        is_right = error <= _TOLERANCES[precision]
        passes &= is_right
        verdict = (
            f"error {error:.1e}{'' if is_right else ' WRONG'}" if workload.checks else "random"
        )
        print(f"{line}; {verdict}; {plan.inspect()['host_thunk_count']} host thunks", flush=True)
        if options.kernels and is_first:
            print_kernels(session.enqueue)
        session.close()
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m tools.measure.cuda.compare", description=__doc__
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(_NAMES)}")
    parser.add_argument(
        "--torch-compile", nargs="*", default=["resnet50", "bert_base"], metavar="NAME"
    )
    parser.add_argument("--kernels", action="store_true", help="show the time of each kernel")
    parser.add_argument("--folder", type=Path, help="keep the models and plans here")
    parser.add_argument("--only-prepare", action="store_true", help="fill --folder, time nothing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="for tools/dev figures --cuda")
    options = parser.parse_args()
    names = options.names or _NAMES
    if unknown := set(names) - set(_NAMES):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    measured = Results(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}", _ROUNDS)
    print(measured.machine, flush=True)
    failed = measured.failed
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool,
    ):
        options.folder = options.folder or Path(scratch)
        options.folder.mkdir(parents=True, exist_ok=True)
        exports: dict[str, Future[None]] = {
            name: pool.submit(_export, name, options.folder)
            for name in names
            if name == generation.NAME or WORKLOADS[name] in NETWORKS
        }
        if options.only_prepare:
            for export in exports.values():
                export.result()
            return 0
        for name in names:
            try:
                if name in exports:
                    exports[name].result()
                with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):
                    if not _compare(name, options, measured.results):
                        failed.append(name)
            except Exception:  # One failure should not cost the other workloads.
                traceback.print_exc(limit=-2)
                failed.append(name)
    if options.json:
        results.save(measured, options.json)
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
