"""Compares the gradients that rlxc builds with central differences in float64."""

import numpy as np

from harness import normal

STEP = 1e-6
_ELEMENTS = {"float64": "double", "float32": "float", "float16": "float16"}


def doubles(*shape, seed=0):
    return normal(*shape, seed=seed, dtype=np.float64)


def declare(name, array, symbolic):
    """With `symbolic` each extent is a symbol of its own, so the compiler can prove nothing."""
    extents = [f"{name}_{axis}" if symbolic else str(n) for axis, n in enumerate(array.shape)]
    shape = f"[{', '.join(extents)}]" if extents else ""
    return f"{_ELEMENTS.get(array.dtype.name, array.dtype.name)}{shape} {name}"


def model_of(body, inputs, symbolic=False):
    """A graph around nodes that make `y`. The sine gives each element of y its own gradient."""
    declared = ", ".join(declare(name, array, symbolic) for name, array in inputs.items())
    return f"g ({declared}) => (loss) {{ {body}\n loss = Sin(y) }}"


def gradient_flags(names):
    return ["--grad", "loss", "--wrt", ",".join(names), "--verify-ir"]


def check_model(rlx, model, *input_sets, wrt=None, flags=(), opset=None):
    """Checks the gradient by each float input along random directions, with and without -O0."""
    if opset:
        model = f'<ir_version: 10, opset_import: ["" : {opset}]>\n{model}'
    wrt = wrt or [name for name, array in input_sets[0].items() if array.dtype.kind == "f"]
    forward = rlx.compile(model, "-O0")
    plans = [rlx.compile(model, *gradient_flags(wrt), *flags, *level) for level in ([], ["-O0"])]

    def loss(inputs):
        return forward.run(inputs, "--seed", 1)["loss"]

    for inputs in input_sets:
        optimized, plain = (plan.run(inputs, "--seed", 1) for plan in plans)
        np.testing.assert_allclose(plain["loss"], loss(inputs), rtol=1e-12, atol=1e-12)
        for name, output in plain.items():
            np.testing.assert_allclose(optimized[name], output, rtol=1e-9, atol=1e-9, err_msg=name)
        for name in wrt:
            x, gradient = inputs[name], plain[f"{name}.grad"]
            assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
            direction = doubles(*x.shape, seed=99)
            ahead, behind = (loss({**inputs, name: x + h * direction}) for h in (STEP, -STEP))
            slope = (ahead - behind).sum() / (2 * STEP)
            np.testing.assert_allclose(
                (gradient * direction).sum(), slope, 1e-6, 1e-7, equal_nan=False, err_msg=name
            )


def check(rlx, body, *, symbolic=(False, True), wrt=None, flags=(), opset=None, **inputs):
    """Checks nodes that make `y` from the named inputs, at fixed and at symbolic shapes."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    for is_symbolic in symbolic:
        model = model_of(body, inputs, is_symbolic)
        check_model(rlx, model, inputs, wrt=wrt, flags=flags, opset=opset)
