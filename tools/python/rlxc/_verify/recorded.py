"""Records an application's feeds, and compares a session with ONNX Runtime on all of them."""

import shlex
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rlxc
from rlxc._errors import with_flags
from rlxc._options import SWITCHES, VALUES
from rlxc._ort import recording
from rlxc._ort.values import dtype_named
from rlxc._verify.common import VerifyError
from rlxc._verify.difference import Difference, compare
from rlxc._verify.engines import Reference
from rlxc._verify.graph import read_model
from rlxc.onnxruntime.__main__ import environment

_MOST_RUNS_NAMED = 3


def record(folder: Path, command: Sequence[str]) -> int:
    """Runs the command on rlxc.onnxruntime, and returns its status."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    variables = {**environment(), recording.VARIABLE: str(folder.absolute())}
    python = [sys.executable] if command[0].endswith(".py") else []
    return subprocess.run([*python, *command], env=variables).returncode


def keywords_of(flags: Sequence[str]) -> dict[str, Any]:
    """A session that is given flags as they are written compiles no variants."""
    keywords: dict[str, Any] = {name: on for name, (flag, on) in SWITCHES.items() if flag in flags}
    given = dict(flag.split("=", 1) for flag in flags if "=" in flag)
    return keywords | {name: given[flag] for name, flag in VALUES.items() if flag in given}


def _read_feed(path: Path, types: Mapping[str, str]) -> dict[str, Any]:
    def typed(array: Any, kind: str) -> Any:
        dtype = dtype_named(kind)
        return array.view(dtype) if array.dtype.kind == "V" else array.astype(dtype, copy=False)

    feed: dict[str, Any] = {}
    try:
        with np.load(path) as arrays:
            for name, kind in types.items():
                if "seq(" not in kind:
                    feed |= {name: typed(arrays[name], kind)} if name in arrays else {}
                    continue
                items: list[Any] = []
                while (key := f"{name}.{len(items)}") in arrays:
                    items.append(typed(arrays[key], kind))
                feed |= {name: items} if items or not kind.startswith("optional") else {}
    except Exception as error:  # NumPy's and zipfile's errors share no narrower base.
        raise VerifyError(f"{path}: it is not a recorded run: {error}") from error
    return feed


def _differences(ours: Any, theirs: Any, tolerance: float | None) -> Iterator[Difference]:
    """Of two outputs, which may be sequences, a ZipMap's rows, or empty optionals."""
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
        yield compare(ours, theirs, tolerance)
    elif isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        scores = [np.array([row[key] for key in theirs], np.float32) for row in (ours, theirs)]
        yield compare(scores[0], scores[1], tolerance)
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for one, other in zip(ours, theirs, strict=True):
            yield from _differences(one, other, tolerance)
    elif ours is not None or theirs is not None:
        yield Difference(np.inf, True, "it has other elements than in ONNX Runtime")


def _compare_model(folder: Path, options: Mapping[str, Any], tolerance: float | None) -> bool:
    path = folder / recording.MODEL_NAME
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rlxc.CompileWarning)
        session = rlxc.InferenceSession(path, **options)
    names = list(dict.fromkeys(output.name for output in session.get_outputs()))
    reference = Reference(read_model(path), folder.absolute(), names, {})
    inputs = (*session.get_inputs(), *session.get_overridable_initializers())
    types = {argument.name: argument.type for argument in inputs}

    runs = sorted(folder.glob("*.npz"))
    faults: list[tuple[Path, str]] = []
    largest, refused = 0.0, 0
    for run in runs:
        feed = _read_feed(run, types)
        try:
            expected = reference.values(feed)
        except VerifyError:
            refused += 1
            continue
        try:
            found = [
                (name, difference)
                for name, ours, theirs in zip(
                    names, session.run(names, feed), expected, strict=True
                )
                for difference in _differences(ours, theirs, tolerance)
            ]
        except rlxc.Error as error:
            faults.append((run, f"rlxc fails: {with_flags(error)}"))
            continue
        largest = max([largest, *(difference.relative for _, difference in found)])
        parting = [f'output "{name}": {one.description}' for name, one in found if one.parts]
        faults += [(run, text) for text in parting[:1]]

    compared = len(runs) - refused
    unjudged = f"; ONNX Runtime refuses {refused} more" if refused else ""
    if not faults:
        closeness = f", within {largest:.1e} of the largest value" if compared else ""
        print(f"{folder.name}: {compared} runs match{closeness}{unjudged}")
        return compared > 0 or not runs
    print(f"{folder.name}: {len(faults)} of {compared} runs part{unjudged}")
    for run, text in faults[:_MOST_RUNS_NAMED]:
        print(f"  {run.name}: {text}")
    print(f"  to find the node: rlxc-verify {shlex.join(map(str, [path, '-i', faults[0][0]]))}")
    return False


def compare_all(folder: Path, options: Mapping[str, Any], tolerance: float | None) -> bool:
    """`options` are those of the sessions."""
    models = [path.parent for path in sorted(folder.glob(f"*/{recording.MODEL_NAME}"))]
    if not any(any(model.glob("*.npz")) for model in models):
        raise VerifyError(
            "it holds no recorded run\n"
            "  record some: rlxc-verify --record FOLDER -- COMMAND, whose Python must have rlxc"
        )
    verdicts = []
    for model in models:
        try:
            verdicts.append(_compare_model(model, options, tolerance))
        except (VerifyError, rlxc.Error) as error:
            print(f"{model.name}: {with_flags(error)}")
            verdicts.append(False)
    return all(verdicts)
