"""What becomes machine code, and that it does what its thunks do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from native_code import assert_like_thunks, in_order, native_kinds
from stablehlo_programs import assert_like_jax, exported

from harness import normal, parse

L1 = """g (float[Q, 1, 64] q, float[1, P, 64] p) => (best) <int64[1] last = {-1}> {
    d = Sub(q, p)  a = Abs(d)  s = ReduceSum<keepdims = 0>(a, last)
    best = ReduceMin<keepdims = 0>(s, last) }"""


def loop(nodes, inputs="", shape="4", **weights):
    body = f"b (int64 i, bool c, h) => (go, next) {{ go = Identity(c) {nodes} }}"
    signature = f"float[{shape}] x, int64 n{inputs}"
    return parse(f'g ({signature}) => (y) {{ y = Loop(n, "", x) <body = {body}> }}', **weights)


def check_jax(rlx, function, *arguments, shapes=None, tolerance=1e-4):
    with jax.enable_x64(any(argument.itemsize == 8 for argument in arguments)):
        plan = rlx.compile(exported(rlx, function, *arguments, shapes=shapes))
        assert_like_jax(plan, function, *arguments, tolerance=tolerance)
    assert_like_thunks(plan, in_order(plan, arguments), tolerance)
    return plan


def test_a_fused_reduction_needs_no_temporary(rlx):
    plan = rlx.compile(L1, "--dim", "Q=64", "--dim", "P=2048")
    description = plan.inspect()
    assert native_kinds(plan) == ["Group"]
    assert description["native_arena_bytes"] < 1024 < 1 << 24 < description["arena_bytes"]
    report = plan.bench(None, "--threads", 1)
    assert report["native_code"]
    assert report["allocations_per_run"] == 0
    assert report["arena_bytes"] + report["scratch_bytes"] < 1 << 18


@pytest.mark.parametrize(("queries", "points"), [(0, 3), (3, 0), (1, 1), (5, 300), (700, 3)])
def test_a_stream_takes_any_size(rlx, queries, points):
    inputs = {"q": normal(queries, 1, 64), "p": normal(1, points, 64)}
    assert_like_thunks(rlx.compile(L1), inputs)


def test_an_extent_that_is_one_only_at_run_time_broadcasts(rlx):
    model = "g (double[A, B] a, double[C, D] b) => (y) { s = Add(a, b) y = ReduceMax(s) }"
    shapes = [((3, 40), (3, 40)), ((1, 40), (3, 1))]
    sets = [{"a": normal(*a, dtype=float), "b": normal(*b, dtype=float)} for a, b in shapes]
    assert native_kinds(rlx.check(model, *sets))


@pytest.mark.parametrize("shape", [(3_000_000,), (300_000, 10), (10, 300_000)])
def test_a_long_sum_stays_accurate(rlx, shape):
    axis = int(np.argmax(shape))
    plan = check_jax(rlx, lambda x: (x * x + x).mean(axis), np.zeros(shape, np.float32))
    (mean,) = assert_like_thunks(plan, in_order(plan, [np.full(shape, 0.1, np.float32)])).values()
    np.testing.assert_allclose(mean, 0.11, 1e-6)


def test_extremes_propagate_nan(rlx):
    def extremes(x):
        return [
            f(x + 1, axis) for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin) for axis in (0, 1)
        ]

    x = normal(70, 90)
    x[3, 5] = x[69, 89] = x[3, 70] = np.nan
    plan = rlx.compile(exported(rlx, extremes, x))
    outputs = assert_like_thunks(plan, in_order(plan, [x]), 0)
    expected = [f(x + 1, axis) for f in (np.max, np.min, np.argmax, np.argmin) for axis in (0, 1)]
    for ours, theirs in zip(outputs.values(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_linear_algebra_runs_inside_a_loop(rlx, dtype):
    def step(x, a):
        square = a @ a.T + jnp.eye(5, dtype=dtype)
        x = jnp.tanh(jnp.linalg.solve(a + 3 * square[::-1], x) + jnp.linalg.cholesky(square) @ x)
        return x, (jax.nn.softmax(x, 0), jax.nn.log_softmax(x), jnp.linalg.cholesky(a))

    arguments = normal(5, 3, dtype=dtype), normal(12, 5, 5, dtype=dtype)
    check_jax(rlx, lambda x, rows: lax.scan(step, x, rows), *arguments, tolerance=2e-3)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_likelihood_is_taken_after_its_loop(rlx, reverse):
    def terms(weights, xs):
        def step(variance, x):
            term = jnp.log(variance) + weights * x / variance
            return 0.1 + 0.8 * variance + x * x, (term, jnp.exp(-term), variance)

        return lax.scan(step, 1.0, xs, reverse=reverse)

    schedule = check_jax(rlx, terms, normal(2), normal(300)).inspect()["schedule"]
    assert "Recurrence" in [thunk["kind"] for thunk in schedule]


def test_branches_update_a_carry_in_place(rlx):
    def step(pair, at):
        a, b = pair
        branches = [lambda: (a.at[at].multiply(-1), a + b), lambda: (b, a)]
        return lax.switch(at % 3, [*branches, lambda: (a, b.at[at].set(a[0]))]), None

    arguments = normal(300), normal(300, seed=1), np.arange(40, dtype=np.int32) * 7
    check_jax(rlx, lambda a, b, places: lax.scan(step, (a, b), places), *arguments)


def test_long_gathers_and_scatters_of_single_elements(rlx):
    def spread(ranks, sources, targets):
        return jax.ops.segment_sum(ranks[sources], targets, len(ranks))

    edges = np.random.default_rng(0).integers(-5, 1005, (2, 50000), np.int32)
    assert native_kinds(check_jax(rlx, spread, normal(1000), *edges))[-1] == "Group"


@pytest.mark.parametrize("count", [70, 5000])
def test_a_batch_of_small_systems(rlx, count):
    def step(y, _):
        return y + 0.01 * jnp.stack([y[1] - y[0], y[0] * y[2], y.sum()]), y[::-1]

    check_jax(rlx, jax.vmap(lambda y: lax.scan(step, y, length=20)), normal(count, 3))


def test_a_batch_of_loops_is_cut_into_tasks(rlx):
    def paths(start, rows):
        return lax.scan(
            lambda x, row: (jnp.sin(x) + row[:, None] * x.sum(1)[:, None], x[:, 0]), start, rows
        )

    plan = check_jax(rlx, paths, normal(3000, 3), normal(12, 3000) / 4, shapes=["b, 3", "t, b"])
    assert native_kinds(plan) == ["Loop"]


def test_a_loop_with_large_steps_is_left_to_its_thunks_at_run_time(rlx):
    model = loop("m = ReduceMean(h) e = Tanh(h) next = Sub(e, m)", shape="N")
    plan = rlx.check(model, *({"x": normal(size), "n": np.array(3)} for size in (0, 5, 70000)))
    assert native_kinds(plan)[0] == "Loop"


def test_norms_and_epilogues_in_a_loop(rlx):
    nodes = """p = MatMul(h, w)  s = Add(p, bias)  t = Tanh(s)  u = Mul(t, h)
        next = LayerNormalization(u, bias, bias)"""
    model = loop(nodes, shape="3, 20", w=normal(20, 20), bias=normal(20))
    assert native_kinds(rlx.check(model, {"x": normal(3, 20), "n": np.array(3)})) == ["Loop"]


def test_draws_in_a_loop_are_those_of_the_thunks(rlx):
    plan = rlx.compile(loop("r = RandomNormalLike(h) u = RandomUniformLike(h) next = Sum(h, r, u)"))
    assert assert_like_thunks(plan, {"x": normal(4), "n": np.array(20)}, 0)["y"].any()


def test_a_gradient_s_loops_become_code(rlx):
    model = """g (double[3] p, double[50] r, double v) => (loss) {
        last, all = Scan(v, r) <num_scan_inputs = 1, body = b (double a, double x) => (n, o) {
            s = Mul(p, x)  t = ReduceMean<keepdims = 0>(s)  u = Mul(t, a)  n = Cos(u)  o = Exp(a) }>
        loss = ReduceSum<keepdims = 0>(all) }"""
    plan = rlx.compile(model, "--grad", "loss", "--wrt", "p")
    assert not any("interpreted_reason" in thunk for thunk in plan.inspect()["schedule"])
    assert_like_thunks(plan, {"p": normal(3, dtype=float), "r": normal(50, dtype=float), "v": 0.5})


@pytest.mark.parametrize(
    ("nodes", "index", "message"),
    [
        ('["pick"] g = Gather(h, at)', [0, 1, 4, 9], '"pick" (Gather): index 4 is out of range'),
        ('["pick"] g = GatherElements(h, at)', [0, -5, 1, 1], "index -5 is out of range"),
        ('["put"] g = ScatterElements(h, at, h)', [0, 1, 2, 7], '"put" (ScatterElements): index 7'),
        ('["share"] q = Div(i, at) g = Cast<to = 1>(q)', [1, 1, 0, 1], "integer division by zero"),
    ],
)
def test_faults_are_reported_as_the_thunks_report_them(rlx, nodes, index, message):
    plan = rlx.compile(loop(f"{nodes} next = Add(g, h)", ", int64[4] at"))
    assert native_kinds(plan) == ["Loop"]
    inputs = {"x": normal(4), "n": np.array(2), "at": np.array(index)}
    assert message in plan.run_error(inputs) == plan.run_error(inputs, "--native-code", "never")
    assert_like_thunks(plan, {**inputs, "at": np.array([-1, 2, -4, 3])})
    assert_like_thunks(plan, {**inputs, "n": np.array(0)})


@pytest.mark.parametrize("kind", ["loop", "nested", "stream"])
def test_a_timeout_reaches_the_code(rlx, kind):
    def forever(x):
        return lax.while_loop(lambda x: x < 2, jnp.sin, x)

    functions = {
        "loop": lambda x: forever(x[0]),
        "nested": lambda x: lax.scan(lambda c, x: (forever(c * x), None), x[0], x[:100])[0],
        "stream": lambda x: jnp.sin(x[:, None] - x).max(1),
    }
    x = np.ones(1_000_000, np.float32)
    plan = rlx.compile(exported(rlx, functions[kind], x))
    assert native_kinds(plan)
    assert "timed out" in plan.run_error(in_order(plan, [x]), "--timeout", 0.05)


def test_a_loop_without_code_says_why(rlx):
    plan = rlx.compile(loop('["order"] s, at = TopK(h, k) next = Sin(s)', k=np.array([4])))
    reason = 'node "order" (TopK): this top_k has no generated form'
    assert plan.inspect()["schedule"][-3]["interpreted_reason"] == reason
    assert reason in rlx.call("rlx-inspect", plan.path).stdout
    rlx.call("rlx-inspect", plan.path, "--html", "page.html")
    assert "this top_k has no generated form" in (rlx.folder / "page.html").read_text()
    np.savez(rlx.folder / "in.npz", x=normal(4), n=np.array(3))
    profile = rlx.call("rlx-bench", plan.path, "-i", "in.npz", "--profile", "--seconds", 0.01)
    assert reason in profile.stdout


def test_the_code_can_be_read(rlx):
    def printed(flag):
        return rlx.call("rlxc", rlx.save(L1), "-o", "model.plan", flag).stdout

    assert " For " in printed("--print-nest")
    assert "define i64 @kernel0" in printed("--print-llvm")
