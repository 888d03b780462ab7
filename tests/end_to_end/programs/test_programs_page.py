"""The page of rlx-inspect --html."""

import itertools
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from cuda_harness import compile_for_cuda
from test_programs_reports import LOOP, LOOP_INPUTS, dense

from harness import ROOT, load_arrays, normal, parse

CPU = ("--target", "cpu")
# A loop with a buffer of its own, then a stage that waits for the number of non-zeros.
STAGED = """g (float[N, 16] x, int64 trips) => (float[?] y, float[N, 16] h) <bool go = {1}> {
    a = Softmax(x)
    h = Loop(trips, go, a) <body = step (int64 i, bool on, float[N, 16] c)
            => (bool still, float[N, 16] d) {
        still = Identity(on)  wide = MatMul(c, up)  [inner] d = MatMul(wide, down) }>
    places = NonZero(h)  real = Cast<to = 1>(places)  soft = Softmax(real)
    y = ReduceSum<keepdims = 0>(soft, first)
}"""


def staged():
    weights = {"up": np.abs(normal(16, 48)), "down": np.abs(normal(48, 16))}
    return parse(STAGED, first=np.array([0]), **weights)


class Page(HTMLParser):
    def __init__(self, rlx, plan, *flags):
        super().__init__()
        self.elements = []
        self.text = ""
        rlx.call("rlx-inspect", plan.path, "--html", "page.html", *flags)
        self.source = (rlx.folder / "page.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]

    def arena_bytes(self):
        return int(re.search(r'title="(\d+) bytes"', self.source).group(1))

    def buffers(self):
        """For each, the range of its bytes and that of its thunks."""
        found = re.findall(
            r"(\d+) bytes at offset (\d+), live from thunk (\d+) to (\d+)", self.text
        )
        return [
            (range(offset, offset + size), range(first, last + 1))
            for size, offset, first, last in np.array(found, int).tolist()
        ]


def overlap(a, b):
    return a.start < b.stop and b.start < a.stop


def assert_is_the_sessions_arena(page, report):
    assert page.arena_bytes() == report["arena_bytes"]
    assert len(page.buffers()) > 2
    for (place, time), (other_place, other_time) in itertools.combinations(page.buffers(), 2):
        assert not (overlap(place, other_place) and overlap(time, other_time))


def profile_flags(rlx, report):
    (rlx.folder / "times.json").write_text(json.dumps(report))
    return ["--profile", "times.json"]


@pytest.mark.parametrize("level", [["-O0"], []], ids=["O0", "optimized"])
def test_the_map_of_a_network_at_the_profiled_sizes(rlx, level):
    folder = ROOT / "models" / "digits"
    plan = rlx.compile(folder / "model.onnx", *CPU, *level)
    report = plan.bench(load_arrays(folder / "inputs.npz"), "--profile")
    page = Page(rlx, plan, *profile_flags(rlx, report))
    assert "(as profiled)" in page.text
    assert_is_the_sessions_arena(page, report)


@pytest.mark.parametrize("rows", [1, 50])
def test_the_map_has_nested_schedules_and_later_stages(rlx, rows):
    plan = rlx.compile(staged(), *CPU)
    typical = Page(rlx, plan).text
    assert "N = 1 (typical)" in typical
    count = re.search(r"NonZero.*sets (\?\d+)", typical).group(1)
    assert re.search(rf"only a run would tell are taken as .*\{count} = 128", typical)

    page = Page(rlx, plan, "--dim", f"N={rows}", "--dim", f"{count}={16 * rows}")
    assert f"N = {rows} (given)" in page.text
    assert "stage 2" in page.text
    assert 4 * 48 * rows in [len(place) for place, _ in page.buffers()]
    assert_is_the_sessions_arena(page, plan.bench({"x": normal(rows, 16), "trips": np.array(2)}))


def test_what_follows_a_while_loop_is_sized_by_its_trips(rlx):
    model = """g (float x, bool go) => (float[?] y) {
        last, rows = Loop("", go, x) <body = step (int64 i, bool on, float h)
                => (bool again, float next, float row) {
            next = Sqrt(h)  again = Less(next, h)  row = Neg(h) }>
        y = Softmax(rows) }"""
    page = Page(rlx, rlx.compile(model, *CPU))
    assert "Not shown: 1 growable buffer" in page.text
    assert 4 * 128 in [len(place) for place, _ in page.buffers()]


def test_bounded_sizes_are_drawn_at_their_bounds(rlx):
    plan = rlx.compile(staged(), *CPU, "--dim", "N=1..8")
    page = Page(rlx, plan)
    assert "N = 8 (its bound)" in page.text
    assert_is_the_sessions_arena(page, plan.inspect())


def test_the_json_has_what_the_page_draws(rlx):
    plan = rlx.compile(staged(), *CPU)
    page = Page(rlx, plan, "--dim", "N=5")
    layout = json.loads(rlx.call("rlx-inspect", plan.path, "--json", "--dim", "N=5").stdout)[
        "layout"
    ]
    assert layout["bytes"] == page.arena_bytes()
    assert [(b["offset"], b["bytes"], b["first"]) for b in layout["buffers"]] == [
        (place.start, len(place), time.start) for place, time in page.buffers()
    ]
    assert "null" not in page.source and "{{" not in page.source
    for tag in "div", "details", "summary", "svg", "table":
        assert page.source.count(f"<{tag}") == page.source.count(f"</{tag}>")


def test_bad_sizes(rlx):
    plan = rlx.compile(dense(), "--dim", "N=1..8").path
    for dim, message in [("M=2", "its inputs have: N"), ("N=9", "from 1 to 8")]:
        assert (
            message in rlx.call("rlx-inspect", plan, "--html", "a", "--dim", dim, status=1).stderr
        )
    assert not (rlx.folder / "a").exists()
    assert "--html" in rlx.call("rlx-inspect", plan, "--dim", "N=2", status=2).stderr


def test_sizes_that_cannot_run_are_pointed_out(rlx):
    plan = rlx.compile("""g (float[N] x) => (float[?, 3] y) <int64[2] shape = {-1, 3}>
        { rows = Reshape(x, shape)  y = Softmax(rows) }""")
    assert "doesn't accept" in Page(rlx, plan, "--dim", "N=7").text
    assert "doesn't accept" not in Page(rlx, plan, "--dim", "N=9").text
    square = rlx.compile("g (float[N, 1] a, float[1, N] b) => (float[N, N] y) { y = Add(a, b) }")
    assert "Left out: 1 buffer" in Page(rlx, square, "--dim", f"N={2**39}").text


def test_names_stay_text_and_nothing_is_loaded(rlx):
    def page_with(name):
        model = staged()
        for node in [*model.graph.node, *model.graph.node[1].attribute[0].g.node]:
            node.name = name
        model.graph.node[0].input[0] = model.graph.input[0].name = name
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
        model.metadata_props.add(key=name, value=name)
        plan = rlx.compile(model, *CPU)
        plan.path = plan.path.rename(rlx.folder / name.replace("/", ""))
        return Page(rlx, plan, *profile_flags(rlx, plan.bench(None, "--profile")))

    name = "\"'></title></svg><script>{}{{title}}&amp;</script><img src=x><!--"
    marked, plain = page_with(name), page_with("q" * len(name))
    assert marked.text.count(name) == plain.text.count("q" * len(name)) - 2  # Less the file's name.
    assert [tag for tag, _ in marked.elements] == [tag for tag, _ in plain.elements]
    assert not marked.values("src")
    assert "script" not in {tag for tag, _ in marked.elements}
    assert {link.removeprefix("#") for link in marked.values("href")} <= set(marked.values("id"))


def test_a_profile(rlx):
    plan = rlx.compile(LOOP, *CPU)
    report = plan.bench(LOOP_INPUTS, "--profile")
    for row in report["profile"]:
        row["ms"] = {"MatMul": 3, "Loop": 1}.get(row["kind"], 0)
    flags = profile_flags(rlx, report)
    page = Page(rlx, plan, *flags)
    assert "nested" in page.values("class")
    assert "inner3.00 ms75.0%" in page.text
    other = rlx.compile(dense()).path
    assert "another plan" in rlx.call("rlx-inspect", other, "--html", "a", *flags, status=1).stderr


def test_thousands_of_thunks_are_folded_into_parts(rlx):
    count = 2000
    chain = " ".join(f"x{index + 1} = Softmax(x{index})" for index in range(count))
    page = Page(rlx, rlx.compile(f"g (float[4] x0) => (float[4] x{count}) {{ {chain} }}", *CPU))
    assert page.values("class").count("part") == 10
    assert {f"t{index}" for index in range(count)} <= set(page.values("id"))


def test_a_plan_with_nothing_to_draw(rlx):
    plan = rlx.compile("g (float[0] x) => (float[0] y) { y = Identity(x) }")
    assert "0 B for 0 buffers" in Page(rlx, plan).text


def test_where_thunks_run(rlx):
    assert Page(rlx, rlx.compile(dense(), *CPU)).text.count("CPU") == 1
    wide = parse("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=normal(64, 64))
    assert "oneDNN" in Page(rlx, rlx.compile(wide, *CPU, "--kernels", "onednn")).text
    model = "g (float[3, 3] x) => (float y) { e = Exp(x)  y = Det(e) }"
    text = Page(rlx, compile_for_cuda(rlx, model)).text
    assert "GPU, generated kernel" in text
    assert "host: Factorize has no device kernel" in text
