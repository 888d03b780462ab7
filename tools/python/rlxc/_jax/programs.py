"""Writes what JAX makes as the StableHLO text that the compiler reads."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact
from jax.interpreters import mlir

from rlxc._errors import CompileError
from rlxc._jax.calls import Convention, callable_model
from rlxc._program import Program

CALLS_BACK = (
    "the function calls back into Python, which a plan can't\n"
    "  drop jax.debug.print and the callbacks, or call your function by jax.ffi.ffi_call\n"
    "  for Equinox and Diffrax, set EQX_ON_ERROR=nan in the environment"
)
_WRAPPED_MAIN = "_wrapped_jax_export_main"


def _text_of(module: Any) -> bytes:
    """The locations hold the names of the inputs."""
    return bytes(module.operation.get_asm(binary=True, enable_debug_info=True))


def _deserialized(bytecode: bytes) -> Any:
    try:
        with mlir.make_ir_context():
            return deserialize_portable_artifact(bytecode)
    except (jax.errors.JaxRuntimeError, mlir.ir.MLIRError) as error:
        raise CompileError(
            f"the bytecode is damaged, or newer than JAX {jax.__version__}: {error}"
        ) from None


def _name_inputs(module: Any) -> None:
    """With symbolic shapes, JAX leaves the names on a function that `main` calls."""
    functions = mlir.ir.SymbolTable(module.operation)
    if _WRAPPED_MAIN in functions:
        # That one's first arguments are the sizes.
        pairs = zip(
            reversed(list(functions["main"].arguments)),
            reversed(list(functions[_WRAPPED_MAIN].arguments)),
            strict=False,
        )
        for argument, named in pairs:
            argument.set_location(named.location)


def _program(module: Any, leading: Sequence[Any], convention: Convention) -> Program:
    """`leading` are the values of the arguments that JAX puts before the function's own."""
    constants = {f"arg{index}": np.asarray(value) for index, value in enumerate(leading)}
    return Program(_text_of(module), constants, functools.partial(callable_model, convention))


def of_exported(exported: Any, *, names_inputs: bool = False) -> Program:
    module = _deserialized(bytes(exported.mlir_module_serialized))
    if names_inputs:
        _name_inputs(module)
    platforms = exported.platforms
    choice = np.int32(platforms.index("cpu") if "cpu" in platforms else 0)
    convention = Convention(
        exported.in_tree,
        [(leaf, exported.in_avals[leaf].dtype) for leaf in exported.module_kept_var_idx],
        exported.out_tree,
        [value.dtype for value in exported.out_avals],
    )
    return _program(module, [choice] if len(platforms) > 1 else [], convention)


def of_lowered(lowered: Any) -> Program:
    arguments = jax.tree.leaves(lowered.args_info)
    if any(jax.export.is_symbolic_dim(size) for value in arguments for size in value.shape):
        raise CompileError(
            "a lowered function with symbolic shapes takes its sizes as inputs\n"
            "  give it as jax.export.export(function)(*arguments)"
        )
    # JAX has no public word for which arguments it kept, or which constants it made arguments.
    details, hoisted = lowered._lowering.compile_args, lowered._lowering.const_args
    if details["host_callbacks"]:
        raise CompileError(CALLS_BACK)
    kept = [index - len(hoisted) for index in sorted(details["kept_var_idx"])]
    convention = Convention(
        lowered.in_tree,
        [(leaf, arguments[leaf].dtype) for leaf in kept if leaf >= 0],
        lowered.out_tree,
        [value.dtype for value in jax.tree.leaves(lowered.out_info)],
    )
    return _program(lowered.compiler_ir("stablehlo"), hoisted, convention)


def of_bytecode(bytecode: bytes) -> Program:
    return Program(_text_of(_deserialized(bytecode)))


def of_object(value: object) -> Program:
    if isinstance(value, jax.export.Exported):
        return of_exported(value)
    if isinstance(value, jax.stages.Lowered):
        return of_lowered(value)
    if isinstance(value, mlir.ir.Module):
        return Program(_text_of(value))
    raise TypeError(
        f"of JAX's objects, a model is an Exported or a Lowered, not {type(value).__name__}\n"
        "  for a function, use rlxc.jit"
    )
