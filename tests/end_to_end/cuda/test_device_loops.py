"""Loops whose lengths grow stay on the device. A pretended one runs them, and counts the waits.

Where there is a GPU, it makes the same runs, and must give the same outputs.
"""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from cuda_harness import CUDA, compile_for_cuda, obstacles, relative_error, require_gpu
from in_process import run_in_process
from test_generation import PROMPTS, tokens
from tiny_decoders import CACHES, DEPTH, HEADS, decoder, greedy, request

from harness import assert_outputs, load_arrays, normal, onnx_runtime, parse


@dataclass
class Run:
    outputs: dict
    waits: int
    replays: int
    recorded_loops: int
    calls: int

    @property
    def tokens(self):
        return self.outputs["tokens"].tolist()


def pretend(plan, *steps, status=0):
    """Runs each dictionary of inputs in one session. tests/pretended/ says what a string does."""
    arguments, files = [], []
    for step in steps:
        if isinstance(step, dict):
            files.append(plan.programs.new_path(".npz"))
            np.savez(files[-1], **step)
        arguments.append(files[-1] if isinstance(step, dict) else step)
    result = plan.programs.call("../tests/pretended-run", plan.path, *arguments, status=status)
    if status != 0:
        return result.stderr
    runs = [
        Run(load_arrays(f"{file}.outputs"), **json.loads(line))
        for file, line in zip(files, result.stdout.splitlines(), strict=True)
    ]
    if not obstacles()[1]:
        for got, run in zip(run_on_gpu(plan, steps), runs, strict=True):
            assert_outputs(got, run.outputs, rtol=2e-3, atol=2e-3)
    return runs


def run_on_gpu(plan, steps):
    import rlxc

    model = rlxc.load(plan.path, seed=0)
    calls, last_call = [], None

    def count_call(token):
        calls.append(token)
        return len(calls) != last_call

    for step in steps:
        if isinstance(step, dict):
            calls.clear()
            yield model.run(step)
        elif step.startswith("stop="):
            last_call = int(step.removeprefix("stop=") or 0)
            model.set_hook("token", count_call if last_call else None)


@pytest.mark.parametrize("form", ["plain", "merged", "grouped", "no_positions", "indexed"])
def test_generation_waits_no_more_for_more_tokens(rlx, form):
    model = decoder(form)
    plan = compile_for_cuda(rlx, model, "--generate", "--verify-ir")
    requests = [(PROMPTS[:1], 30), (PROMPTS[1:2], 8), (PROMPTS[:1], 30), (PROMPTS[2:], 1000)]
    if form != "no_positions":
        requests.append((PROMPTS, 20))
    runs = pretend(plan, *(request(*one) for one in requests))
    for (prompts, count), run in zip(requests, runs, strict=True):
        assert run.tokens == [greedy(model, prompt, min(count, 47)) for prompt in prompts]
        assert run.waits <= runs[1].waits < 12


@pytest.fixture
def plans(rlx):
    """For the pretended device, and for the CPU."""
    return (
        compile_for_cuda(rlx, decoder(), "--generate", "--verify-ir"),
        rlx.compile(decoder(), "--generate", "--target", "cpu"),
    )


def test_the_device_ends_rows_penalizes_and_samples(plans):
    device, cpu = plans
    (row,) = tokens(cpu, PROMPTS[:1], 40)
    late = next(at for at in range(6, 40) if row[at] not in row[:at])
    requests = [(PROMPTS, 20, {"temperature": 3.0, "top_k": 9})]
    requests += [(PROMPTS[:1], 40, {"eos_token_ids": [row[at]]}) for at in (late,) * 4 + (0, 1)]
    requests += [(PROMPTS, 40, {"eos_token_ids": [row[late], end]}) for end in row[:3]]
    requests += [(PROMPTS, 25, {"repetition_penalty": 1.7})]
    requests += [(PROMPTS[:1], count, {}) for count in (0, 1, 2, 3) for _ in range(2)]
    runs = pretend(device, *(request(*sizes, **options) for *sizes, options in requests))
    assert runs[1].tokens == [row[: late + 1]]
    for (prompts, count, options), run in zip(requests, runs, strict=True):
        assert run.tokens == tokens(cpu, prompts, count, **options)
    assert runs[4].recorded_loops == 0 < runs[4].replays


def test_a_callback_brings_the_loop_to_the_host_only_while_it_is_set(plans):
    same = request(PROMPTS[:1], 30)
    runs = pretend(plans[0], same, same, "stop=99", same, "stop=9", same, "stop=", same)
    expected = greedy(decoder(), PROMPTS[0], 30)
    assert [run.tokens for run in runs] == [[expected[:count]] for count in (30, 30, 30, 9, 30)]
    assert [run.calls for run in runs] == [0, 0, 30, 9, 0]
    assert runs[2].replays > 2 * 25  # What comes before the callback, and what follows it.
    assert runs[4].waits == runs[1].waits <= runs[0].waits < 12


def test_the_host_drives_a_loop_that_the_device_refuses_on_every_run(plans):
    runs = pretend(plans[0], "refuse-loops", *[request(PROMPTS[:1], 30)] * 16)
    assert [run.tokens for run in runs] == [[greedy(decoder(), PROMPTS[0], 30)]] * 16
    assert all(run.replays > 25 for run in runs)
    assert sum(run.recorded_loops > 0 for run in runs[8:]) <= 3


def growing(nodes, condition="Identity(go)", **weights):
    """A loop that appends a column to `all`, which gives `more`. `nodes` make `seen` of them.

    It is given `trips` with each run, unless that is among the weights.
    """
    text = f"""g (float[2, N] x, int64 trips) => (float[2, M] y, float[2, 1] sums) {{
        yes = Constant<value = bool {{1}}>()
        start = ReduceMax(x, second)
        y, sums = Loop(trips, yes, x, start) <body = step (int64 i, bool go, float[2, K] all,
            float[2, 1] sum) => (bool again, float[2, L] more, float[2, 1] next) {{
            again = {condition}
            column = Sin(sum)
            more = Concat<axis=1>(all, column)
            shape = Shape(more)
            length = Gather(shape, one)
            places = Range(zero, length, one)
            {nodes}
            waves = Cos(seen)
            mean = ReduceMean(waves, second)
            next = Add(sum, mean)
        }}>
    }}"""
    integers = {"zero": 0, "one": 1, "first": [0], "second": [1], "last": [-1], "far": [2**62]}
    return parse(text, **{name: np.array(value) for name, value in integers.items()}, **weights)


def loop_inputs(width, trips):
    return {"x": normal(2, width), "trips": np.array(trips)}


BODIES = {
    "reductions": growing("""
        top = ReduceMax(more, second) low = ReduceMin(all, second) squares = ReduceSumSquare(more)
        shares = Softmax(more) tails = CumSum<reverse=1>(shares, one) heads = CumSum(more, one)
        size = Sqrt(squares) shrunk = Div(heads, size) seen = Sum(top, low, tails, shrunk)"""),
    "products": growing("""
        turned = Transpose(more) gram = MatMul(more, turned) weights = Tanh(gram)
        seen = MatMul(weights, more)"""),
    "slices": growing(
        """
        newest = Slice(more, back, far, second) reversed = Slice(more, last, before, second, last)
        halves = Div(places, two) middle = Gather<axis=1>(more, halves)
        final = Gather<axis=1>(more, last)
        seen = Concat<axis=1>(newest, final, reversed, middle)""",
        back=np.array([-3]),
        before=np.array([-(2**62)]),
        two=np.array(2),
    ),
    "reshapes": growing(
        """
        padded = Pad(more, pads) turned = Transpose(padded) cut = Reshape(turned, rows)
        counts = Cast<to=1>(length) scaled = Div(cut, counts) running = CumSum(scaled, one)
        divisors = Add(places, one) left = Mod(length, divisors) offsets = Cast<to=1>(left)
        shifted = Add(more, offsets) seen = Concat<axis=1>(running, shifted)""",
        pads=np.array([0, 1, 0, 2]),
        rows=np.array([2, -1]),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_computes_the_same_at_capacity(rlx, name):
    model = BODIES[name]
    inputs = [loop_inputs(*sizes) for sizes in [(3, 60), (1, 2), (5, 0), (2, 70)]]
    rlx.check(model, *inputs, rtol=1e-3, atol=1e-3)
    # This run leaves NaN where the later ones have their padding.
    poison = loop_inputs(0, 70) | {"x": np.full((2, 200), np.nan, np.float32)}
    runs = pretend(compile_for_cuda(rlx, model, "--verify-ir"), poison, *inputs)
    for given, run in zip(inputs, runs[1:], strict=True):
        assert_outputs(run.outputs, onnx_runtime(model, given), rtol=1e-3, atol=1e-3)
        assert run.waits <= 6


def test_an_index_into_the_padding_fails_the_run(rlx):
    model = growing("at = Add(places, one) seen = Gather<axis=1>(more, at)")
    message = pretend(compile_for_cuda(rlx, model, "--verify-ir"), loop_inputs(3, 9), status=1)
    assert "(Gather)" in message and "out of range" in message


TABLE = "row = Gather(table, length) seen = Mul(more, row)"


def test_a_check_on_the_length_is_made_for_the_last_trip(rlx):
    plan = compile_for_cuda(rlx, growing(TABLE, table=normal(20)), "--verify-ir")
    (run,) = pretend(plan, loop_inputs(3, 16))
    assert run.outputs["y"].shape == (2, 19) and run.waits <= 6
    assert "index 20 is out of range" in pretend(plan, loop_inputs(3, 17), status=1)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("seen, at = TopK(more, second)", "(TopK): its top_k needs the exact length"),
        (TABLE, "(Gather): what it requires of the length may not hold on every trip"),
    ],
)
def test_a_body_that_has_no_fixed_form_is_left_to_the_host(rlx, nodes, cause):
    if obstacles()[0]:
        pytest.skip(obstacles()[0])
    limits = {"stop": np.array(5), "trips": np.array(100)}
    model = growing(nodes, "Less(i, stop)", table=normal(20), **limits)
    notices = rlx.call("rlxc", rlx.save(model), "-o", "left.plan", *CUDA, "--verify-ir").stderr
    assert "the host drives this loop" in notices and cause in notices
    inputs = {"x": normal(2, 3)}
    (run,) = pretend(compile_for_cuda(rlx, model, "--verify-ir"), inputs)
    assert_outputs(run.outputs, onnx_runtime(model, inputs))


def test_a_loop_without_a_bound_waits_only_when_its_capacity_doubles(rlx):
    limits = {"stop": np.array(400), "trips": np.array(2**63 - 1)}
    model = growing("seen = Softmax(more)", "Less(i, stop)", **limits)
    inputs = {"x": normal(2, 3)}
    (run,) = pretend(compile_for_cuda(rlx, model, "--verify-ir"), inputs)
    assert_outputs(run.outputs, onnx_runtime(model, inputs), rtol=1e-3, atol=1e-3)
    assert run.recorded_loops == 6 and run.waits < 40


def test_any_long_loop_goes_to_the_device_in_its_first_run(rlx):
    model = """g (float[N] x, int64 trips) => (float[N] y) <bool yes = {1}, float limit = {900}> {
        y = Loop(trips, yes, x) <body = step (int64 i, bool go, float[N] now)
            => (bool again, float[N] next) {
            number = Cast<to=1>(i)
            shares = Softmax(now)
            next = Sum(now, shares, number)
            top = ReduceMax<keepdims=0>(next)
            again = Less(top, limit)
        }>
    }"""
    sizes = [(3, 1000), (5, 20), (3, 1000), (3, 1000), (3, 1000), (2, 5)]
    inputs = [{"x": normal(width), "trips": np.array(trips)} for width, trips in sizes]
    runs = pretend(compile_for_cuda(rlx, model, "--verify-ir"), *inputs)
    for given, run in zip(inputs, runs, strict=True):
        assert_outputs(run.outputs, onnx_runtime(model, given))
        assert run.waits <= 4


def test_half_precision_does_not_round_the_angles_of_rotary_embeddings(rlx):
    model = """g (float[1, N] positions) => (float[2, N] y) <float[2, 1] rates = {1.0, 0.3}> {
        angles = MatMul(rates, positions)
        y = Cos(angles)
    }"""
    inputs = {"positions": np.float32([[0, 1001, 4095]])}
    (run,) = pretend(compile_for_cuda(rlx, model, "--precision", "bf16", "--verify-ir"), inputs)
    assert_outputs(run.outputs, onnx_runtime(model, inputs))


def test_loops_without_a_bound_may_nest_stack_and_build_sequences(rlx):
    model = """g (float[N] x, int64 stop) => (float[] y, float[] totals, float[] list)
        <bool yes = {1}> {
        none = SequenceEmpty<dtype=1>()
        y, items, totals = Loop("", yes, x, none) <body = outer (int64 i, bool go, float[K] all,
            seq(float[1]) kept) => (bool again, float[L] more, seq(float[1]) longer, float[1] sum) {
            again = Less(i, stop)
            grown = Loop("", yes, all) <body = inner (int64 j, bool on, float[A] some)
                => (bool onward, float[B] further) {
                onward = Less(j, i)
                mean = ReduceMean(some)
                wave = Cos(mean)
                further = Concat<axis=0>(some, wave)
            }>
            sum = ReduceMean(grown)
            longer = SequenceInsert(kept, sum)
            more = Concat<axis=0>(all, sum, sum)
        }>
        list = ConcatFromSequence<axis=0>(items)
    }"""
    inputs = [{"x": normal(3), "stop": np.array(stop)} for stop in (26, 0, 9)]
    rlx.check(model, *inputs)
    runs = pretend(compile_for_cuda(rlx, model, "--verify-ir"), *inputs)
    for given, run in zip(inputs, runs, strict=True):
        assert_outputs(run.outputs, onnx_runtime(model, given))


# The rest need a GPU, as the pretended device has neither its kernels nor its half types.


def attending(depth):
    """A loop that attends to a cache which grows, all but its first `hidden` keys."""
    query = f"float[1, 2, 1, {depth}]"
    text = f"""g ({query} q, float[1, 1, P, {depth}] past, int64 hidden, int64 trips)
        => ({query} y) <bool yes = {{1}}, int64[1] heads = {{1}}, int64 zero = {{0}},
            int64 one = {{1}}, int64 two = {{2}}, int64 stop = {{5}}> {{
        y, cache = Loop(trips, yes, q, past) <body = step (int64 i, bool go, {query} now,
            float[1, 1, K, {depth}] keys)
            => (bool again, {query} next, float[1, 1, L, {depth}] more) {{
            again = Less(i, stop)
            key = ReduceMean(now, heads)
            more = Concat<axis=2>(keys, key)
            shape = Shape(more)
            length = Gather(shape, two)
            places = Range(zero, length, one)
            shown = GreaterOrEqual(places, hidden)
            mixed = Attention(now, more, more, shown)
            next = Sin(mixed)
        }}>
    }}"""
    return parse(text, opset=23)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 4e-3)])
@pytest.mark.parametrize("depth", [12, 64, 136])
def test_attention_splits_a_long_cache_among_blocks(rlx, depth, precision, tolerance):
    model = attending(depth)
    plan = compile_for_cuda(rlx, model, "--precision", precision)
    assert "counts_keys" in rlx.print_ir(model, *CUDA, "--precision", precision)
    require_gpu()

    def inputs(length, hidden, trips):
        arrays = {"q": normal(1, 2, 1, depth), "past": normal(1, 1, length, depth)}
        return arrays | {"hidden": np.array(hidden), "trips": np.array(trips)}

    # Parts that are full, that are all masked, and that lie beyond the keys.
    input_sets = [inputs(700, 0, 9), inputs(637, 400, 9), inputs(30, 30, 900)]
    poison = inputs(2000, 0, 9)
    poison["past"][:] = np.nan
    reference = rlx.compile(model, "--target", "cpu")
    for given, got in zip(input_sets, run_in_process(plan, [poison, *input_sets])[1:], strict=True):
        assert relative_error(got["y"], reference.run(given)["y"]) < tolerance


def test_half_precision_generates_tokens_that_are_nearly_the_likeliest(rlx):
    model = decoder("grouped")
    plan = compile_for_cuda(rlx, model, "--generate", "--precision", "fp16")
    require_gpu()
    empty = np.zeros((1, HEADS, 0, DEPTH), np.float32)
    caches = {f"past_key_values.{name}": empty for name in CACHES}
    for prompt, row in zip(PROMPTS, tokens(plan, PROMPTS, 20), strict=True):
        text = np.array([[*prompt, *row]])
        inputs = caches | {"input_ids": text, "attention_mask": np.ones_like(text)}
        logits = onnx_runtime(model, inputs)["logits"][0, len(prompt) - 1 : -1]
        np.testing.assert_allclose(logits[range(20), row], logits.max(axis=1), atol=0.2)
