"""--generate on tiny decoders, and the rewrite that lets their caches grow in place."""

import numpy as np
import pytest
from cuda_harness import CUDA, compile_for_cuda, host_reasons
from tiny_decoders import CACHES, DEPTH, HEADS, POSITIONS, decoder, greedy, request

from harness import normal

PROMPTS = [[5, 17, 3, 60, 21, 8, 44], [70, 2, 9], [11]]
COUNT_PADDING = ["no_positions", "sliced", "angles"]


def tokens(plan, prompts, count, *flags, **options):
    return plan.run(request(prompts, count, **options), *flags)["tokens"].tolist()


@pytest.fixture
def plan(rlx):
    return rlx.compile(decoder(), "--generate", "--no-native-code")


@pytest.mark.parametrize("flags", [(), ("-O0",)])
@pytest.mark.parametrize(
    "form", ["plain", "merged", "indexed", "grouped", "borrowing", "counting", *COUNT_PADDING]
)
def test_greedy_tokens(rlx, form, flags):
    model = decoder(form)
    # Machine code takes most of the time to compile, and two forms show that it is right.
    native = () if form in ("plain", "grouped") else ("--no-native-code",)
    plan = rlx.compile(model, "--generate", *flags, *native)
    expected = [greedy(model, prompt, 20) for prompt in PROMPTS]
    assert len(set(expected[0])) > 4
    for prompt, continuation in zip(PROMPTS, expected, strict=True):
        assert tokens(plan, [prompt], 20) == [continuation]
    if form in COUNT_PADDING:
        assert "takes no position_ids" in plan.run_error(request(PROMPTS, 20))
        assert tokens(plan, [PROMPTS[1]] * 2, 20) == [expected[1]] * 2
    else:
        assert tokens(plan, PROMPTS, 20) == expected


@pytest.mark.parametrize("form", ["plain", "merged", "grouped", "indexed"])
def test_caches_grow_in_place_and_weights_are_stored_once(rlx, form):
    model = decoder(form)
    ir = rlx.print_ir(model, "--generate", "--no-native-code")
    # Each loop has the two layers: one or two for the prompt, one that samples and one for beams.
    assert ir.count("= attention") == (8 if form == "merged" else 6)
    assert ir.count("picks_rows") == 4
    assert not any("= gather" in line and ": bool" in line for line in ir.splitlines())
    assert "sequence_length, 83]" not in ir and "prompt, 83]" not in ir
    plan = rlx.compile(model, "--generate", "--no-native-code")
    alone = rlx.compile(model).inspect()["weight_bytes"]
    assert plan.inspect()["weight_bytes"] < 1.15 * alone


def test_arena_grows_by_the_cache_alone(plan):
    short, long = (plan.bench(request(PROMPTS[:1], count)) for count in (8, 40))
    assert short["allocations_per_run"] == long["allocations_per_run"] == 0
    bytes_per_token = len(CACHES) * HEADS * DEPTH * 4
    assert long["cache_bytes"] - short["cache_bytes"] == 32 * bytes_per_token
    assert long["arena_bytes"] - short["arena_bytes"] < 0.2 * 32 * bytes_per_token


def test_lengths(rlx):
    plan = rlx.compile(decoder(), "--generate", "--max-length", "12")
    expected = greedy(decoder(), PROMPTS[0], 5)
    for count in (0, 1, 2, 5, 1000):
        assert tokens(plan, PROMPTS[:1], count) == [expected[:count]]
    assert tokens(plan, [[1] * 11], 3) == [greedy(decoder(), [1] * 11, 1)]
    assert "too long: it has 12 tokens" in plan.run_error(request([[1] * 12], 1))


def test_the_position_table_is_the_default_limit(plan):
    assert tokens(plan, PROMPTS[:1], 1000) == [greedy(decoder(), PROMPTS[0], POSITIONS - 7)]
    assert "too long" in plan.run_error(request([[1] * (POSITIONS + 9)], 1))
    assert "generated" in str(plan.inspect()["outputs"])


def test_rows_end_at_their_end_tokens(plan):
    rows = tokens(plan, PROMPTS[:2], 20)
    ends = [rows[0][2], rows[1][6]]
    stops = [next(at for at, token in enumerate(row) if token in ends) for row in rows]
    expected = [
        [row[min(at, stop)] for at in range(max(stops) + 1)]
        for row, stop in zip(rows, stops, strict=True)
    ]
    assert tokens(plan, PROMPTS[:2], 20, eos_token_ids=ends) == expected
    assert tokens(plan, PROMPTS[:1], 20, eos_token_ids=rows[0][:1]) == [rows[0][:1]]


def test_repetition_penalty(plan):
    expected = [greedy(decoder(), prompt, 25, penalty=1.7) for prompt in PROMPTS]
    assert expected != tokens(plan, PROMPTS, 25)
    assert tokens(plan, PROMPTS, 25, repetition_penalty=1.7) == expected


def test_sampling(plan):
    def draw(seed, **options):
        return tokens(plan, PROMPTS, 20, "--seed", seed, **options)

    assert draw(1, temperature=3.0) == draw(1, temperature=3.0) != draw(2, temperature=3.0)
    assert draw(1, temperature=3.0, top_k=1) == draw(2, temperature=3.0, top_p=1e-6) == draw(3)
    assert draw(1, top_k=9) == draw(1, top_k=9, temperature=1.0) != draw(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_new_tokens": np.array(-1)}, "max_new_tokens is -1"),
        ({"attention_mask": np.array([[1, 1, 0]])}, "pad the prompts on the left"),
        ({"attention_mask": np.array([[1, 1]])}, "[1, 2], but input_ids is [1, 3]"),
        ({"repetition_penalty": np.float32(0)}, "must be above 0"),
        ({"input_ids": np.array([[1, 500]])}, "index 500 is out of range"),
        ({"input_ids": np.zeros((1, 0), np.int64)}, "input_ids"),
    ],
)
def test_bad_requests(plan, change, message):
    assert message in plan.run_error(request(PROMPTS[1:2], 3) | change)


def test_models_that_do_not_fit(rlx):
    def refusal(model, *flags):
        return rlx.compile_error(model, "--generate", *flags)

    for form in ("plain", "no_positions", "grouped"):
        assert "has 48 positions" in refusal(decoder(form), "--max-length", "49")
    encoded = decoder(extra_inputs=", float[batch_size, 4] encoder_hidden_states")
    assert "encoder-decoder" in refusal(encoded)
    assert '"input_ids"' in refusal("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    cacheless = (
        "g (int64[B, S] input_ids) => (float[B, S] logits) { logits = Cast<to=1>(input_ids) }"
    )
    assert "text-generation-with-past" in refusal(cacheless)
    forgetful = decoder()
    forgetful.graph.output.pop()
    assert "past_key_values.1.value" in refusal(forgetful)
    assert "--output" in refusal(decoder(), "--output", "logits")
    assert "--dim rows" in refusal(decoder(), "--dim", "rows=2")


def test_a_half_precision_device_keeps_caches_and_weights_in_halves(rlx):
    flags = ["--generate", "--precision", "fp16"]
    plan = compile_for_cuda(rlx, decoder(), *flags, "--verify-ir")
    assert all("Hook" in reason for reason in host_reasons(plan))
    single = compile_for_cuda(rlx, decoder(), "--generate")
    assert plan.inspect()["weight_bytes"] < 0.8 * single.inspect()["weight_bytes"]
    ir = rlx.print_ir(decoder(), *CUDA, *flags)
    assert next(line for line in ir.splitlines() if "open_cache" in line).count("=float16") == 4


def test_a_fixed_batch(rlx):
    plan = rlx.compile(decoder(), "--generate", "--dim", "batch=1")
    assert tokens(plan, PROMPTS[:1], 9) == [greedy(decoder(), PROMPTS[0], 9)]


@pytest.mark.parametrize("condition", ["Identity(go)", "Less(i, stop)"])
def test_any_carry_that_only_grows(rlx, condition):
    model = f"""g (float[2, N] x, int64 trips, int64 stop)
        => (float[2, M] y, float[T, 2, 1] sums) {{
        yes = Constant<value = bool {{1}}>()
        y, sums = Loop(trips, yes, x) <body = step (int64 i, bool go, float[2, K] all)
            => (bool again, float[2, L] more, float[2, 1] mean) {{
            again = {condition}
            axis = Constant<value = int64[1] {{1}}>()
            top = ReduceMax(all, axis)
            low = Sin(top)
            more = Concat<axis=1>(all, low, top)
            before = ReduceSum(all, axis)
            after = ReduceSum(more, axis)
            mean = Mul(before, after)
        }}>
    }}"""
    # Without a bound, the capacity doubles after 8, 24 and 56 trips.
    sizes = [(3, 7, 3), (1, 1, 3), (2, 8, 99), (2, 9, 99), (1, 60, 7), (1, 60, 8), (4, 60, 99)]
    if condition != "Identity(go)":
        sizes.append((2, 2**63 - 1, 30))
    inputs = [
        {"x": normal(2, width), "trips": np.array(trips), "stop": np.array(stop)}
        for width, trips, stop in sizes
    ]
    rlx.check(model, *inputs)
    assert "unfilled" in rlx.print_ir(model)
