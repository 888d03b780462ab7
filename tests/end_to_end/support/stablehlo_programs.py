"""StableHLO programs for the `rlx` fixture: written out, or made by JAX and held against it."""

import jax
import numpy as np

from harness import ROOT, assert_outputs

jax.config.update("jax_platforms", "cpu")

SAMPLES = ROOT / "tests" / "end_to_end" / "stablehlo" / "programs"
# XLA's optimizations would take most of the tests' time.
QUICKLY = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


def written(rlx, text):
    path = rlx.new_path(".mlir")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def exported(rlx, function, *arguments, shapes=None):
    """The file that jax.export writes. `shapes` has a symbolic shape or None for each argument."""
    if shapes:
        arguments = jax.export.symbolic_args_specs(arguments, tuple(shapes))
    export = jax.export.export(jax.jit(function, keep_unused=True))
    return written(rlx, export(*arguments).mlir_module())


def lowered(rlx, function, *arguments, generic=False):
    """As `exported`, but with CHLO's operations as they are, and in either syntax."""
    module = jax.jit(function, keep_unused=True).lower(*arguments).compiler_ir()
    asm = module.operation.get_asm(print_generic_op_form=generic, enable_debug_info=True)
    return written(rlx, asm)


def run_in_order(plan, *arguments):
    signature = plan.inspect()
    names = [entry["name"] for entry in signature["inputs"]]
    outputs = plan.run(dict(zip(names, arguments, strict=True)))
    return [outputs[entry["name"]] for entry in signature["outputs"]]


def assert_results(actual, expected, tolerance=1e-4):
    def numbered(arrays):
        arrays = [np.asarray(array) for array in arrays]
        parts = [np.stack([a.real, a.imag]) if a.dtype.kind == "c" else a for a in arrays]
        return {f"result {index}": array for index, array in enumerate(parts)}

    assert_outputs(numbered(actual), numbered(expected), tolerance, tolerance)


def assert_like_jax(plan, function, *arguments, tolerance=1e-4):
    expected = jax.tree.leaves(jax.jit(function, compiler_options=QUICKLY)(*arguments))
    assert_results(run_in_order(plan, *arguments), expected, tolerance)


def check_both_syntaxes(rlx, function, *arguments, tolerance=1e-4):
    """The usual syntax is optimized, and the generic one compiled with -O0."""
    expected = jax.tree.leaves(jax.jit(function, compiler_options=QUICKLY)(*arguments))
    for generic, flags in (False, ["--verify-ir"]), (True, ["-O0"]):
        plan = rlx.compile(lowered(rlx, function, *arguments, generic=generic), *flags)
        assert_results(run_in_order(plan, *arguments), expected, tolerance)
