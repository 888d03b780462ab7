"""What a session takes of the machine's memory, and how soon a long kernel stops."""

import threading
import time

import numpy as np
import pytest
from native import configured
from python_harness import NEGATE, compiled, run_script, saved

import rlxc
from harness import normal

MEMORY = """
        import numpy as np, resource, rlxc, sys
        def megabytes(key):
            lines = open("/proc/self/status").read().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024
"""
CHAIN = """g (float[N] x) => (float y) <int64 axis = {0}> {
  sums = CumSum(x, axis)  again = CumSum(sums, axis)  y = ReduceMax <keepdims = 0> (again) }"""
STACK = """g (float[N] x) => (float y) <bool go = {1}, int64 most = {7}> {
  rows = Loop("", go) <body = b (int64 i, bool c) => (bool again, float[N] row) {
    again = Less(i, most)  row = Neg(x) }>
  y = ReduceMax <keepdims = 0> (rows) }"""


@pytest.fixture
def plain_memory():
    if configured("RLX_SANITIZE") == "ON":
        pytest.skip("it would measure the sanitizer's memory")


@pytest.mark.usefixtures("plain_memory")
def test_ten_thousand_sessions_fit_a_small_address_space(tmp_path):
    code = """
        first = rlxc.compile(sys.argv[1])
        limit = int(megabytes("VmSize") + 2000) << 20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        before = megabytes("VmSize")
        first.run({"x": [1]})
        assert megabytes("VmSize") - before < 20
        models = [rlxc.load(first) for _ in range(10000)]
        print(sum(model.run({"x": [1]})["y"][0] for model in models))
    """
    assert run_script(MEMORY + code, saved(NEGATE, tmp_path)) == "-10000.0\n"


@pytest.mark.usefixtures("plain_memory")
@pytest.mark.parametrize(("text", "length"), [(CHAIN, 25_000_000), (STACK, 3_000_000)])
def test_the_memory_of_one_large_input_is_given_back(tmp_path, text, length):
    code = """
        model = rlxc.compile(sys.argv[1])
        small, large = {"x": np.ones(3, np.float32)}, {"x": np.ones(int(sys.argv[2]), np.float32)}
        answer, before = model.run(small)["y"], megabytes("VmRSS")
        large_answer = model.run(large)["y"]
        assert megabytes("VmRSS") - before > 80
        assert model.run(small)["y"] == answer
        assert megabytes("VmRSS") - before < 20
        assert model.run(large)["y"] == large_answer
    """
    run_script(MEMORY + code, saved(text, tmp_path), length)


def test_the_arena_grows_under_live_tensors():
    """Each stage, and each trip, needs more than all before it."""
    text = """g (float[N] x, int64 trips) => (float y) <bool go = {1}, int64[1] four = {4}> {
      kept = Neg(x)
      grown = Loop(trips, go, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] next) {
        d = Identity(c)  at = NonZero(h)  marks = Cast <to = 1> (at)  signs = Sign(marks)
        most = ReduceMax <keepdims = 0> (signs)  tiled = Tile(h, four)  next = Mul(tiled, most) }>
      total = ReduceSum <keepdims = 0> (grown)  rest = ReduceSum <keepdims = 0> (kept)
      y = Add(total, rest) }"""
    model = compiled(text)
    for trips in 8, 2, 8, 9:
        assert model.run({"x": [1, 2], "trips": trips})["y"] == 3 * 4**trips - 3


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def apart(count):
    corners = np.arange(count, dtype=np.float32)[:, None]
    return (corners + np.float32([0, 0, 0.5, 0.5]))[None]


def definite(size):
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    matrix[np.diag_indices(size)] = size
    return matrix


SQUARE = "float[N, N] a"
IMAGE = "float[1, C, H, W] a"
WINDOW = "kernel_shape = [400, 400]"
# Left alone, each takes from several seconds to minutes.
LONG_NODES = {
    "suppression": (
        "float[1, N, 4] a, float[1, 1, N] b, int64 c",
        "y = NonMaxSuppression(a, b, c)",
        lambda: [apart(200_000), ones(1, 1, 200_000), 200_000],
    ),
    "product": (SQUARE, "y = MatMul(a, a)", lambda: [ones(8000, 8000)]),
    "double product": ("double[N, N] a", "y = MatMul(a, a)", lambda: [ones(3500, 3500, dtype="d")]),
    "convolution": (
        f"{IMAGE}, float[32, 8, 100, 100] b",
        "y = Conv(a, b)",
        lambda: [ones(1, 8, 700, 700), ones(32, 8, 100, 100)],
    ),
    "depthwise": (
        "float[1, 8, H, W] a, float[8, 1, 400, 400] b",
        "y = Conv <group = 8> (a, b)",
        lambda: [ones(1, 8, 1000, 1000), ones(8, 1, 400, 400)],
    ),
    "pooling": (IMAGE, f"y = MaxPool <{WINDOW}> (a)", lambda: [ones(1, 8, 900, 900)]),
    "attention": (
        "float[1, 1, N, 16] a",
        "y = com.microsoft.MultiHeadAttention <num_heads = 1> (q, a, a)",
        lambda: [ones(1, 1, 150_000, 16)],
    ),
    "determinant": (SQUARE, "y = Det(a)", lambda: [definite(6000)]),
    "cholesky": (SQUARE, "y = ai.rlx.Cholesky(a)", lambda: [definite(6000)]),
    "qr": (SQUARE, "y, r = ai.rlx.QR(a)", lambda: [definite(4000)]),
    "eigenvalues": (SQUARE, "y, v = ai.rlx.Eigh(a)", lambda: [definite(3000)]),
    "singular values": (SQUARE, "y, u, v = ai.rlx.Svd(a)", lambda: [definite(3000)]),
    "solve": (SQUARE, "y = ai.rlx.TriangularSolve(a, a)", lambda: [definite(6000)]),
    "unique": ("float[N] a", "y = Unique(a)", lambda: [normal(20_000_000)]),
}


def long_node(name, **options):
    signature, node, make = LONG_NODES[name]
    if name == "attention":
        node = f"axis = Constant <value_ints = [0]> ()  q = Squeeze(a, axis)  {node}"
    model = compiled(f"g ({signature}) => (y) {{ {node} }}", **options)
    return model, dict(zip("abc", make(), strict=False))


def seconds_until(error, model, inputs):
    """Of this thread's work, which a busy machine doesn't lengthen."""
    start = time.thread_time()
    with pytest.raises(error):
        model.run(inputs)
    return time.thread_time() - start


@pytest.mark.parametrize("name", LONG_NODES)
def test_a_long_node_stops_at_the_deadline(name):
    assert seconds_until(rlxc.TimedOutError, *long_node(name, timeout=0.1, threads=1)) < 1.5


@pytest.mark.parametrize("name", ["suppression", "convolution"])
def test_a_long_node_is_cancelled_on_every_thread(name):
    model, inputs = long_node(name, threads=2)
    threading.Timer(0.1, model.cancel).start()
    assert seconds_until(rlxc.CancelledError, model, inputs) < 1.5
