"""The models that `tools/dev demo` shows."""

import numpy as np
import onnx

from harness import ROOT, load_arrays, onnx_runtime

DIGITS = ROOT / "models" / "digits"
WRITER = ROOT / "models" / "writer"


def test_digits_are_recognized_at_any_batch_size(rlx):
    samples = load_arrays(DIGITS / "inputs.npz")
    plan = rlx.check(DIGITS / "model.onnx", samples, {"images": samples["images"][:1]})
    assert plan.run(samples)["probabilities"].argmax(1).tolist() == list(range(10))


def test_running_digits_allocates_nothing(rlx):
    plan = rlx.compile(DIGITS / "model.onnx")
    assert plan.bench(DIGITS / "inputs.npz")["allocations_per_run"] == 0


def test_writer_at_temperature_zero_is_greedy(rlx):
    greedy = onnx.load(WRITER / "model.onnx")
    body = greedy.graph.node[0].attribute[0].g
    sample = next(node for node in body.node if node.op_type == "Sample")
    sample.CopyFrom(onnx.helper.make_node("ArgMax", ["logits"], ["next_token"], axis=1, keepdims=0))
    inputs = {"length": np.array(80, np.int64), "temperature": np.array(0, np.float32)}
    rlx.check(WRITER / "model.onnx", inputs, expected=onnx_runtime(greedy, inputs))


def test_writer_text_depends_on_the_seed_alone(rlx):
    def text(plan, *flags):
        return plan.run(WRITER / "inputs.npz", *flags)["text"].tobytes()

    optimized = rlx.compile(WRITER / "model.onnx")
    plain = rlx.compile(WRITER / "model.onnx", "-O0")
    first = text(optimized, "--seed", 1, "--threads", 1)
    assert b" the " in first
    assert text(plain, "--seed", 1, "--threads", 2) == first
    assert text(optimized, "--seed", 2) != first
