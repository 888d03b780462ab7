"""Runs the compiler, which is the program that the package carries."""

from __future__ import annotations

import functools
import json
import os
import re
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlxc import _cache, _native, _sources
from rlxc._errors import CompileError, CompileWarning
from rlxc._keywords import in_keywords
from rlxc._manifest import Manifest, data_path
from rlxc._model import Model, settings_of
from rlxc._options import CompileOptions, StrPath, checked, compiler_flags, listed
from rlxc._plan import Plan, require_distinct
from rlxc._program import changes_signature
from rlxc._sources import MemoryFiles, Sources, is_in_memory, named_constants
from rlxc._stablehlo import program_of

if TYPE_CHECKING:
    import jax
    import onnx
    from typing_extensions import Unpack

_COMPILER = Path(_native.__file__).absolute().with_name("bin") / "rlxc"
_CODE_GENERATOR = _COMPILER.parent.with_name("lib") / "librlx_llvm.so"
# A cached plan would do none of what these ask for, or would miss a file that they name.
_UNCACHED_FLAGS = ("--print-ir", "--verify-ir", "--timings", "--const")
_NOTICE = "notice: "


def _explained(message: str, sources: Sources) -> str:
    """The compiler's message, without the paths that only this module knows."""
    message = message.removesuffix("\n  see rlxc --help")
    if is_in_memory(sources.model) and "external data file" in message:
        message = message.replace(f"file {sources.model.parent}/", "file ").partition("\n")[0]
        message += "\n  a model in memory has no folder: give its path, or load it with its data"
    for path in filter(is_in_memory, sources.files):
        message = message.replace(f"{path}: ", "")
    return message


def _run_compiler(sources: Sources, flags: list[str], memory: MemoryFiles, plan: Path) -> Manifest:
    manifest = memory.new()
    files = [f"--manifest={manifest}", "-o", str(plan), "--", str(sources.model)]
    result = subprocess.run(
        [str(_COMPILER), *flags, *sources.flags(), *files],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        pass_fds=memory.descriptors,
    )
    messages = [text.rstrip() for text in re.split(r"(?m)^rlxc: ", result.stderr)]
    notices = [text.removeprefix(_NOTICE) for text in messages if text.startswith(_NOTICE)]
    others = "\n".join(text for text in messages if text and not text.startswith(_NOTICE))
    if result.returncode < 0:
        raise CompileError(f"the compiler was ended: {signal.strsignal(-result.returncode)}")
    if result.returncode != 0:
        raise CompileError(_explained(others, sources))
    prints_ir = any(flag.startswith("--print-ir") for flag in flags)
    if prints_ir or "--timings" in flags:
        sys.stdout.write(result.stdout)
    if prints_ir and "--timings" in flags:
        sys.stdout.write(result.stderr)
    return Manifest(**json.loads(manifest.read_bytes()), notices=notices)


def _cache_entry(
    sources: Sources, flags: list[str], choice: bool | StrPath | None
) -> _cache.Entry | None:
    # What its owner keeps in memory, perhaps just decrypted, goes to disk only on request.
    is_on_disk = not any(map(is_in_memory, sources.files))
    folder = _cache.folder_for(is_on_disk if choice is None else choice)
    if folder is None or any(flag.startswith(_UNCACHED_FLAGS) for flag in flags):
        return None
    # A pipe can be read only once.
    if not all(path.is_file() or path.is_dir() for path in sources.files):
        return None
    words = [
        _native.version(),
        str(_CODE_GENERATOR.exists()),
        *flags,
        "--const",
        *sources.constants,
    ]
    return _cache.Entry(folder, _COMPILER, words, sources.files)


def _find_or_compile(
    sources: Sources, flags: list[str], memory: MemoryFiles, cache: bool | StrPath | None
) -> _cache.Compiled:
    compile_to = functools.partial(_run_compiler, sources, flags, memory)
    entry = _cache_entry(sources, flags, cache)
    if entry is not None and (found := entry.fetch(compile_to)):
        return found
    path = memory.new()
    manifest = compile_to(path)
    return Plan(Plan.map(path).native), manifest


def compile_plan(model: object, options: Mapping[str, Any]) -> _cache.Compiled:
    """`options` have been checked. The notices are left to the caller."""
    written = [str(flag).partition("=")[0] for flag in listed(options.get("flags", ()))]
    flags = compiler_flags(options)
    with MemoryFiles() as memory:
        sources = _sources.store(model, options.get("constants", {}), memory, "--generate" in flags)
        try:
            plan, manifest = _find_or_compile(sources, flags, memory, options.get("cache"))
        except CompileError as error:
            raise CompileError._from_program(str(error), written) from None
    files = sources.files + [data_path(sources.model, name) for name in manifest.data_files]
    if any(flag.startswith("--const") for flag in written):
        files += map(Path, manifest.constant_files)
    return (
        replace(
            plan,
            sources=tuple(path.absolute() for path in files if not is_in_memory(path)),
            is_own=True,
        ),
        replace(manifest, notices=[in_keywords(notice, written) for notice in manifest.notices]),
    )


def compile(
    model: StrPath | bytes | onnx.ModelProto | jax.export.Exported | jax.stages.Lowered,
    plan: StrPath | None = None,
    **options: Unpack[CompileOptions],
) -> Model:
    """Compiles a model, or finds it in the cache. With `plan`, also writes that file.

    The model is ONNX, StableHLO's text or bytecode, or a function that JAX exported or lowered,
    whose Model can also be called as that function is. With `generate`, it may be the folder of an
    export.

    The options stand for the flags of the program rlxc, as `dims={"batch": (1, 8)}` does for
    `--dim batch=1..8`, and those of `load` are taken too. `cache` is False, True or a folder.
    Without it, a plan is cached only if the model and all its constants are files.
    """
    given = checked(options, CompileOptions.__annotations__)
    settings = settings_of(given)
    program = program_of(model)
    new_model = Model if changes_signature(given) else program.new_model
    if program.constants:
        given["constants"] = {**program.constants, **named_constants(given.get("constants", {}))}
    compiled, manifest = compile_plan(program.model, given)
    compiled = replace(compiled, sources=compiled.sources + program.files)
    for notice in manifest.notices:
        warnings.warn(notice, CompileWarning, stacklevel=2)
    if plan is not None:
        require_distinct(plan, [*compiled.sources, *settings.plugins])
        compiled.write(plan)
        if os.path.isfile(plan):
            # By now another's plan could be there, so its mode decides unless it is the same.
            written = Plan.map(plan)
            is_own = not written.native.has_native_code() or written.content == compiled.content
            compiled = replace(written, sources=compiled.sources, is_own=is_own)
    return new_model(compiled, settings)


def declaration_of(model: object) -> dict[str, Any] | None:
    """As `Manifest.model`, for a model that doesn't compile."""
    with MemoryFiles() as memory:
        path = _sources.store(model, {}, memory).model
        command = [str(_COMPILER), "--check", "--json", "-O0", "--", str(path)]
        report = subprocess.run(command, capture_output=True, pass_fds=memory.descriptors).stdout
    declaration: dict[str, Any] | None = json.loads(report)["model"] if report else None
    return declaration
