"""Runs the compiler, which is the program that the package carries."""

from __future__ import annotations

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlxc import _cache, _native, _sources
from rlxc._errors import CompileError, CompileWarning, InputError
from rlxc._model import Model, settings_of
from rlxc._options import CompileOptions, checked, compiler_flags
from rlxc._plan import Plan, StrPath, write_whole

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

_COMPILER = Path(_native.__file__).absolute().with_name("bin") / "rlxc"
# A cached plan would do none of what these ask for, or would miss a file that they name.
_UNCACHED_FLAGS = ("--print-ir", "--verify-ir", "--timings", "--const")
_NOTICE = "notice: "


def _explained(message: str, sources: _sources.Sources, scratch: Path) -> str:
    """The compiler's message, without the paths that only this module knows."""
    message = message.removesuffix("\n  see rlxc --help")
    if sources.model.parent == scratch and "external data file" in message:
        message += "\n  a model in memory has no folder: give its path, or load it with its data"
    return message.replace(f"{scratch}/model.onnx: ", "").replace(f"{scratch}/", "")


def _run_compiler(
    sources: _sources.Sources, flags: list[str], scratch: Path, plan: Path
) -> list[str]:
    """Returns its notices."""
    files = ["-o", str(plan.absolute()), "--", str(sources.model)]
    command = [str(_COMPILER), *flags, *sources.flags(), *files]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    messages = [text.rstrip() for text in re.split(r"(?m)^rlxc: ", result.stderr)]
    notices = [text.removeprefix(_NOTICE) for text in messages if text.startswith(_NOTICE)]
    others = "\n".join(text for text in messages if text and not text.startswith(_NOTICE))
    if result.returncode < 0:
        raise CompileError(f"the compiler was ended: {signal.strsignal(-result.returncode)}")
    if result.returncode != 0:
        raise CompileError(_explained(others, sources, scratch))
    if "--print-ir" in flags or "--timings" in flags:
        sys.stdout.write(result.stdout)
    if "--print-ir" in flags and "--timings" in flags:
        sys.stdout.write(result.stderr)
    return notices


def _cache_entry(
    sources: _sources.Sources, flags: list[str], choice: bool | StrPath
) -> _cache.Entry | None:
    folder = _cache.folder_for(choice)
    if folder is None or any(flag.startswith(_UNCACHED_FLAGS) for flag in flags):
        return None
    files = sources.files()
    if files is None:
        return None
    words = [_native.version(), sources.model.suffix, *flags, "--const", *sources.constants]
    return _cache.Entry(folder, _COMPILER, words, files)


def _compile_plan(model: object, options: Mapping[str, Any]) -> tuple[Plan, list[str]]:
    flags = compiler_flags(options)
    with tempfile.TemporaryDirectory(prefix="rlxc-") as folder:
        scratch = Path(folder)
        sources = _sources.store(model, options.get("constants", {}), scratch)
        compile_to = functools.partial(_run_compiler, sources, flags, scratch)
        entry = _cache_entry(sources, flags, options.get("cache", True))
        if entry is not None and (found := entry.fetch(compile_to)):
            return found
        notices = compile_to(scratch / "model.plan")
        # The mapping outlives the file.
        return Plan(Plan.map(scratch / "model.plan").native), notices


def _is_same_file(model: object, plan: StrPath) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    return os.path.exists(model) and os.path.exists(plan) and os.path.samefile(model, plan)


def compile(
    model: StrPath | bytes | onnx.ModelProto,
    plan: StrPath | None = None,
    **options: Unpack[CompileOptions],
) -> Model:
    """Compiles an ONNX model, or finds it in the cache. With `plan`, also writes that file.

    The options stand for the flags of the program rlxc, as `dims={"batch": (1, 8)}` does for
    `--dim batch=1..8`, and those of `load` are taken too. `cache` is False, or another folder.
    """
    given = checked(options, CompileOptions.__annotations__)
    settings = settings_of(given)
    if plan is not None and _is_same_file(model, plan):
        raise InputError(f"{os.fspath(plan)}: the plan would replace the model")
    compiled, notices = _compile_plan(model, given)
    for notice in notices:
        warnings.warn(notice, CompileWarning, stacklevel=2)
    if plan is not None:
        write_whole(Path(plan), compiled.content)
        compiled = Plan.map(plan) if os.path.isfile(plan) else compiled
    return Model(compiled, settings)
