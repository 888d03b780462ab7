"""Random operators: their distributions, and which draws must and must not repeat."""

from statistics import NormalDist

import numpy as np
import pytest

from harness import assert_outputs

DRAWS = 40000
LOGITS = np.array([1, -np.inf, 2, 0.5, np.nan, 0.5, 3, -1], np.float32)


def assert_distribution(classes, probabilities):
    """A chi-square test that a right generator fails for one seed in 10,000."""
    expected = np.asarray(probabilities, np.float64) / np.sum(probabilities) * classes.size
    counts = np.bincount(classes.ravel().astype(np.int64), minlength=len(expected))
    possible = expected > 0
    assert not counts[~possible].any()
    statistic = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    # The quantile of chi-square, in Wilson and Hilferty's approximation.
    freedom = possible.sum() - 1
    variance = 2 / (9 * freedom)
    assert statistic < freedom * (1 - variance + NormalDist().inv_cdf(0.9999) * variance**0.5) ** 3


def weights_of(tokens, temperature=1.0):
    weights = np.zeros(len(LOGITS))
    weights[tokens] = np.exp(LOGITS[tokens] / temperature)
    return weights


@pytest.mark.parametrize(
    ("attributes", "weights"),
    [
        ("temperature = 2.0", weights_of([0, 2, 3, 5, 6, 7], 2)),
        ("top_k = 4", weights_of([0, 2, 3, 5, 6])),
        ("top_p = 0.9", weights_of([0, 2, 3, 6])),
        ("temperature = 0.5, top_k = 3, top_p = 0.9", weights_of([2, 6], 0.5)),
    ],
)
def test_sample_distribution(rlx, attributes, weights):
    model = f"g (float[N, 8] x) => (int64[N] y) {{ y = ai.rlx.Sample<{attributes}>(x) }}"
    assert_distribution(rlx.compile(model).run({"x": np.tile(LOGITS, (DRAWS, 1))})["y"], weights)


def test_sample_inputs_override_its_attributes(rlx):
    plan = rlx.compile("""g (float[N, 8] x, float t, int32[1] k) => (int64[N] y)
        { y = ai.rlx.Sample<temperature = 5.0, top_k = 1>(x, t, k) }""")
    inputs = {"x": np.tile(LOGITS, (DRAWS, 1)), "k": np.array([2], np.int32)}
    assert_distribution(plan.run({**inputs, "t": np.float32(1)})["y"], weights_of([2, 6]))
    assert (plan.run({**inputs, "t": np.float32(0)})["y"] == 6).all()


def test_a_row_with_no_candidate_fails_the_run(rlx):
    plan = rlx.compile("g (float[V] x) => (int64 y) { y = ai.rlx.Sample(x) }")
    for row in [[-np.inf, np.nan], []]:
        assert "no candidate" in plan.run_error({"x": np.array(row, np.float32)})


def test_multinomial_and_bernoulli(rlx):
    model = f"""g (float[1, 8] x, float[N] p) => (int32[1, {DRAWS}] classes, bool[N] flips) {{
        classes = Multinomial<sample_size = {DRAWS}>(x)
        flips = Bernoulli<dtype = 9>(p) }}"""
    outputs = rlx.compile(model).run({"x": LOGITS[None], "p": np.full(DRAWS, 0.3, np.float32)})
    assert_distribution(outputs["classes"], weights_of([0, 2, 3, 5, 6, 7]))
    assert_distribution(outputs["flips"], [0.7, 0.3])


@pytest.mark.parametrize(("name", "number"), [("float", 1), ("float16", 10), ("double", 11)])
def test_uniform_and_normal_distributions(rlx, name, number):
    model = f"""g () => ({name}[{DRAWS}] u, {name}[{DRAWS}] n) {{
        u = RandomUniform<shape = [{DRAWS}], low = -1.0, high = 3.0, dtype = {number}>()
        n = RandomNormalLike<mean = 1.0, scale = 2.0>(u) }}"""
    outputs = rlx.compile(model).run()
    assert_distribution(np.floor((outputs["u"].astype(np.float64) + 1) * 5), np.ones(20))
    edges = [NormalDist(1, 2).inv_cdf(share / 20) for share in range(1, 20)]
    assert_distribution(np.digitize(outputs["n"], edges), np.ones(20))
    assert abs(np.corrcoef(outputs["u"], outputs["n"])[0, 1]) < 0.02


def test_the_first_draws_are_the_published_philox_words(rlx):
    plan = rlx.compile("g () => (float[4] y) { y = RandomUniform<shape = [4]>() }")
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    np.testing.assert_array_equal(plan.run(None, "--seed", "0")["y"], (words >> 8) / 2**24)


def test_draws_depend_on_the_seed_alone(rlx):
    model = """g (float[300, 100] x)
        => (float[300, 100] a, float[300, 100] b, int64[4, 300] tokens) <int64 trips = {4}> {
        a = RandomUniformLike(x)
        b = RandomUniformLike(x)
        tokens = Loop(trips, "") <body = body (int64 trip, bool go) => (bool on, int64[300] token) {
            on = Identity(go)
            token = ai.rlx.Sample(x) }> }"""
    inputs = {"x": np.zeros((300, 100), np.float32)}
    plan = rlx.compile(model)
    first = plan.run(inputs, "--seed", "7", "--threads", "1")
    again = rlx.compile(model, "-O0").run(inputs, "--seed", "7", "--threads", "3")
    assert_outputs(again, first, rtol=0, atol=0)
    other = plan.run(inputs, "--seed", "8")
    tokens = first["tokens"]
    for left, right in [(first["a"], first["b"]), (first["a"], other["a"]), (tokens[0], tokens[1])]:
        assert (left == right).mean() < 0.1


@pytest.mark.parametrize("seed", ["3", "3.0"])
def test_a_node_seed_changes_its_draws(rlx, seed):
    model = "g (float[N, 50] x) => (int64[N] y) {{ y = ai.rlx.Sample{}(x) }}"
    inputs = {"x": np.zeros((200, 50), np.float32)}
    plain = rlx.compile(model.format("")).run(inputs)["y"]
    seeded = rlx.compile(model.format(f"<seed = {seed}>")).run(inputs)["y"]
    assert (plain == seeded).mean() < 0.2
