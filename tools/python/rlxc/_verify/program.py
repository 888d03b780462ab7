"""Runs a model in rlx and in ONNX Runtime, and names the first node whose values part."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import rlxc
from rlxc._errors import with_flags
from rlxc._onnx_outputs import OnnxOutputs
from rlxc._verify import recorded
from rlxc._verify.common import Arrays, VerifyError
from rlxc._verify.difference import compare
from rlxc._verify.engines import Reference, Subject
from rlxc._verify.graph import Graph, read_model
from rlxc._verify.inputs import candidates, read_inputs
from rlxc._verify.search import Differences, Finding, Search

# The flags of rlxc that change how a model is computed, and not what it takes or gives.
_PASSED_OPTIONS = ("target", "precision", "weights", "kernels", "scan-on", "unroll", "shape")
_PASSED_SWITCHES = ("-O0", "--no-winograd")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of 0 or more')
    return int(text)


def _dimension(text: str) -> tuple[str, int]:
    name, _, extent = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=N')
    return name, _count(extent)


def _tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text} is not 0 or more")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rlxc-verify", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file, ONNX text, or a recorded folder")
    add(
        "--record",
        action="store_true",
        help="as --record FOLDER -- COMMAND...: first run an application on rlxc.onnxruntime, "
        "and keep its models and feeds in the folder",
    )
    add("--version", action="version", version=f"rlxc-verify {rlxc.__version__}")
    add(
        "-i",
        dest="inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="inputs, as FILE.npz or NAME=FILE.npy; the others are generated",
    )
    add(
        "--dim",
        type=_dimension,
        action="append",
        default=[],
        metavar="NAME=N",
        help="the size of generated inputs",
    )
    add("--seed", type=_count, default=0, metavar="S", help="of generated inputs and of draws")
    add(
        "--tolerance",
        type=_tolerance,
        metavar="T",
        help="the error allowed, as a share of a tensor's largest value (default 1e-4)",
    )
    add("--all", action="store_true", help="compare every tensor, even if the outputs agree")
    add("--threads", type=_count, default=0, metavar="N", help="as for rlx-run")
    passed = parser.add_argument_group("passed on to rlxc").add_argument
    for name in _PASSED_OPTIONS:
        with_name = f"--{name}={{}}".format
        passed(f"--{name}", dest="flags", action="append", type=with_name, metavar="VALUE")
    for switch in _PASSED_SWITCHES:
        passed(switch, dest="flags", action="append_const", const=switch)
    return parser


def _first_accepted(reference: Reference, choices: Iterator[Arrays]) -> tuple[Arrays, Arrays]:
    """The first inputs that ONNX Runtime runs on, and its outputs."""
    errors = []
    for inputs in choices:
        try:
            return inputs, reference.run(inputs)
        except VerifyError as error:
            errors.append(error)
    remedy = "\n  the inputs were generated: give real ones with -i, or their sizes with --dim"
    raise VerifyError(f"{errors[0]}{remedy if len(errors) > 1 else ''}")


def _report(finding: Finding) -> None:
    node = finding.node
    print(f"the first node whose values part is {node.label}")
    for name, difference in finding.differences.items():
        role = "output" if name in node.outputs else "input"
        print(f'  its {role} "{name}": {difference.description}')
    if node.is_random:
        print("  it draws random numbers, and no two engines draw the same")
    elif node.has_body:
        print("  the nodes in its body are not compared one by one")
    if finding.needs_rewrite:
        print("  it parts only when it is rewritten together with nodes before it: try -O0")


def _verify(options: argparse.Namespace) -> bool:
    subject = Subject(options.model, options.flags or [], options.threads, options.seed)
    compiled = subject.compile()
    model = read_model(options.model)
    folder = options.model.absolute().parent

    given = read_inputs(options.inputs, compiled.inputs)
    choices = candidates(compiled.inputs, given, dict(options.dim), options.seed)
    output_names = [value.name for value in model.graph.output]
    labels = OnnxOutputs(compiled._plan.native).labels
    inputs, expected = _first_accepted(Reference(model, folder, output_names, labels), choices)
    for name, array in inputs.items():
        source = "given" if name in given else "generated"
        print(f'input "{name}": {array.dtype.name} {list(array.shape)}, {source}')

    def differences(ours: Arrays, theirs: Arrays) -> Differences:
        ours = ours | {name: np.atleast_2d(ours[name]) for name in labels if name in ours}
        return {name: compare(ours[name], theirs[name], options.tolerance) for name in theirs}

    def compare_tensors(names: Sequence[str]) -> Differences:
        theirs = Reference(model, folder, names, labels).run(inputs)
        if not theirs:
            return {}
        partial = subject.compile(list(theirs))
        ours = partial.run({i.name: inputs[i.name] for i in partial.inputs if i.name in inputs})
        return differences(ours, theirs)

    if not expected:
        raise VerifyError("none of its outputs is a tensor")
    outputs = differences(compiled.run(inputs), expected)
    for name in output_names:
        verdict = outputs[name].description if name in outputs else "not a tensor, so not compared"
        print(f'output "{name}": {verdict}')
    wrong = [name for name, difference in outputs.items() if difference.parts]
    graph = Graph(model.graph)
    search = Search(graph, compare_tensors)
    finding = search.scan(graph.leading_to(output_names if options.all else wrong))
    computed = [name for name in wrong if name in graph.producers]
    if finding is None and computed:
        finding = search.bisect(computed[0], outputs[computed[0]])
    if finding is not None:
        _report(finding)
    if finding is not None or wrong:
        return False
    extent = f", as do all {len(search.compared)} tensors compared" if options.all else ""
    print(f"the outputs match those of ONNX Runtime{extent}")
    return True


def _verify_recorded(options: argparse.Namespace, command: Sequence[str]) -> bool:
    status = recorded.record(options.model, command) if command else 0
    if status != 0:
        print(f"rlxc-verify: the application ended with the status {status}", file=sys.stderr)
    settings = {"threads": options.threads, "seed": options.seed}
    settings |= recorded.keywords_of(options.flags or [])
    return recorded.compare_all(options.model, settings, options.tolerance) and status == 0


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, Sequence[str]]:
    """The options, and the command to record."""
    parser, command = _parser(), []
    if "--" in arguments and "--record" in arguments[: arguments.index("--")]:
        end = arguments.index("--")
        arguments, command = arguments[:end], list(arguments[end + 1 :])
    options = parser.parse_args(arguments)
    if options.record and not command:
        parser.error("--record needs a command after --")
    has_shapes = any(flag.startswith("--shape") for flag in options.flags or ())
    if (command or options.model.is_dir()) and (
        options.inputs or options.dim or options.all or has_shapes
    ):
        parser.error("-i, --dim, --shape and --all are for one model, not for recorded runs")
    return options, command


def run(arguments: Sequence[str] | None) -> int:
    options, command = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        if command or options.model.is_dir():
            return 0 if _verify_recorded(options, command) else 1
        return 0 if _verify(options) else 1
    except VerifyError as error:
        print(f"rlxc-verify: {options.model}: {error}", file=sys.stderr)
    except OSError as error:
        print(f"rlxc-verify: {error.filename or options.model}: {error.strerror}", file=sys.stderr)
    except (rlxc.Error, MemoryError) as error:
        print(f"rlxc-verify: {with_flags(error)}", file=sys.stderr)
    return 1
