import numpy as np
import pytest

from harness import normal, onnx_runtime, parse

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 5, 6


def layer(kind, attributes="", direction="forward", lengths=False, peepholes=False, steps="T"):
    count = 2 if direction == "bidirectional" else 1
    width = GATES[kind] * HIDDEN
    weights = {
        "W": normal(count, width, FEATURES) / 2,
        "R": normal(count, width, HIDDEN) / 2,
        "B": normal(count, 2 * width),
    }
    inputs = f"float[{steps}, N, {FEATURES}] x, float[{count}, N, {HIDDEN}] h"
    operands = "x, W, R, B, lengths, h" if lengths else "x, W, R, B, , h"
    outputs = ["y", "last_h"]
    if lengths:
        inputs += ", int32[N] lengths"
    if kind == "LSTM":
        outputs.append("last_c")
        operands += ", h"
    if peepholes:
        weights["P"] = normal(count, 3 * HIDDEN)
        operands += ", P"
    text = f"""g ({inputs}) => ({", ".join(f"float[] {name}" for name in outputs)}) {{
        {", ".join(outputs)} = {kind}<hidden_size = {HIDDEN}, direction = "{direction}"
            {attributes}>({operands})
    }}"""
    return parse(text, **weights)


def feed(steps, batch, directions=1):
    return {"x": normal(steps, batch, FEATURES), "h": normal(directions, batch, HIDDEN)}


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_directions(rlx, kind, direction):
    count = 2 if direction == "bidirectional" else 1
    rlx.check(layer(kind, direction=direction), feed(7, 3, count), feed(1, 1, count))


@pytest.mark.parametrize("kind", GATES)
def test_sequence_lengths(rlx, kind):
    model = layer(kind, direction="bidirectional", lengths=True)
    plan = rlx.check(model, {**feed(5, 4, 2), "lengths": np.int32([5, 1, 3, 0])})
    for wrong in (6, -1):
        assert kind in plan.run_error({**feed(5, 1, 2), "lengths": np.int32([wrong])})


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", "linear_before_reset = 1"),
        ("GRU", "clip = 0.4"),
        ("LSTM", "clip = 0.4"),
        ("LSTM", "input_forget = 1"),
        ("RNN", 'activations = ["Relu"]'),
        (
            "LSTM",
            'activations = ["HardSigmoid", "Softsign", "ScaledTanh"],'
            "activation_alpha = [0.3, 1.5], activation_beta = [0.4, 0.7]",
        ),
        ("GRU", 'activations = ["Sigmoid", "LeakyRelu"], activation_alpha = [0.2]'),
    ],
)
def test_options(rlx, kind, attributes):
    rlx.check(layer(kind, ", " + attributes), feed(4, 2))


@pytest.mark.parametrize("steps", [1, 3])
def test_peepholes(rlx, steps):
    rlx.check(layer("LSTM", peepholes=True, steps=steps), feed(steps, 2))


def test_batch_first(rlx):
    inputs = feed(4, 3, 2)
    expected = onnx_runtime(layer("GRU", direction="bidirectional"), inputs)
    model = layer("GRU", ", layout = 1", "bidirectional")
    for value in model.graph.input:
        dims = value.type.tensor_type.shape.dim
        swapped = [dims[1], dims[0], dims[2]]
        del dims[:]
        dims.extend(swapped)
    rlx.check(
        model,
        {name: value.swapaxes(0, 1) for name, value in inputs.items()},
        expected={
            "y": np.moveaxis(expected["y"], 2, 0),
            "last_h": expected["last_h"].swapaxes(0, 1),
        },
    )


def test_unknown_activation_is_named(rlx):
    assert "Swish" in rlx.compile_error(layer("RNN", ', activations = ["Swish"]'))
