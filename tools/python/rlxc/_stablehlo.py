"""Tells the forms of StableHLO that need preparing from the models that the compiler reads."""

import os
from dataclasses import replace
from pathlib import Path

from rlxc._program import Program

_BYTECODE_MAGIC = b"ML\xefR"


def _is_bytecode_file(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open(path, "rb") as file:
        return file.read(len(_BYTECODE_MAGIC)) == _BYTECODE_MAGIC


def _of_bytecode(bytecode: bytes) -> Program:
    from rlxc._jax import programs

    return programs.of_bytecode(bytecode)


def program_of(model: object) -> Program:
    """It imports JAX only for bytecode, and for JAX's own objects."""
    if isinstance(model, Program):
        return model
    if isinstance(model, str) and "func.func" in model and not os.path.exists(model):
        return Program(model.encode())
    if isinstance(model, str | os.PathLike) and _is_bytecode_file(model):
        return replace(_of_bytecode(Path(model).read_bytes()), files=(Path(model).absolute(),))
    if isinstance(model, bytes | bytearray | memoryview) and model[:4] == _BYTECODE_MAGIC:
        return _of_bytecode(bytes(model))
    if type(model).__module__.partition(".")[0] in ("jax", "jaxlib"):
        from rlxc._jax import programs

        return programs.of_object(model)
    return Program(model)
