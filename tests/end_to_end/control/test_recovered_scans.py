"""While loops with counters and blocks at run-time starts, as exporters of array programs write."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pytest

from gradient_checks import check, doubles
from harness import assert_outputs, normal

COMPARISONS = {
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Unequal": operator.ne,
}
INTEGERS = {"int32": 6, "int64": 7}


def number(name, value, element="int64"):
    return f"{name} = Constant<value = {element} {{{value}}}>()\n"


def numbers(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()\n"


def compared(name, comparison, left, right):
    if comparison == "Unequal":
        return f"{name}_same = Equal({left}, {right}) {name} = Not({name}_same)\n"
    return f"{name} = {comparison}({left}, {right})\n"


@dataclass
class WhileLoop:
    """h = h / 2 + x[read] + rows[back]; rows[write] = h, where a place is (scale, offset) of i."""

    element: str = "int32"
    start: int = 0
    step: int = 1
    comparison: str = "Less"
    # A number, the input "n", or "length": that of x.
    bound: int | str = 100
    read: tuple = (1, 0)
    write: tuple = (1, 0)
    back: tuple | None = None
    extent: int = 100
    axis: int = 0
    size: int = 1
    wraps_negatives: bool = False
    may_stop: bool = False

    def shape(self, extent):
        return [extent, 3] if self.axis == 0 else [3, extent]

    def starts(self, name, place):
        text = number(f"{name}_scale", place[0], self.element)
        text += number(f"{name}_offset", place[1], self.element)
        text += f"{name}_times = Mul(i, {name}_scale) {name}_at = Add({name}_times, {name}_offset)"
        chosen = f"{name}_at"
        if self.wraps_negatives:
            text += f""" {name}_below = Less({chosen}, zero) {name}_moved = Add({chosen}, length)
                {name}_chosen = Where({name}_below, {name}_moved, {chosen})"""
            chosen = f"{name}_chosen"
        parts = [f"{name}_list", "zeros"][:: -1 if self.axis else 1]
        return f"""{text} {name}_list = Unsqueeze({chosen}, first)
            {name} = Concat<axis = 0>({", ".join(parts)})\n"""

    def condition(self, name, counter, state):
        if not self.may_stop:
            return compared(name, self.comparison, counter, "bound")
        return f"""{compared(f"{name}_counts", self.comparison, counter, "bound")}
            {name}_top = ReduceMax<keepdims = 0>({state}) {name}_low = Less({name}_top, most)
            {name} = And({name}_low, {name}_counts)\n"""

    def text(self):
        whole = str(self.shape("N" if self.bound == "length" else self.extent)).replace("'", "")
        constants = {"zero": 0, "start": self.start, "step": self.step}
        body = self.starts("read", self.read) + self.starts("write", self.write)
        body += "row = ai.rlx.DynamicSlice(table, read, sizes) less = Mul(h, half)\n"
        if self.back:
            body += self.starts("back", self.back)
            body += "old = ai.rlx.DynamicSlice(rows, back, sizes) sum = Add(less, old)"
        body += f""" next = Add({"sum" if self.back else "less"}, row) later = Add(i, step)
            updated = ai.rlx.DynamicUpdateSlice(rows, next, write) same = Identity(table)
            {self.condition("go", "later", "next")}"""
        nodes = "".join(number(name, value, self.element) for name, value in constants.items())
        nodes += numbers("first", 0) + numbers("sizes", *self.shape(self.size))
        nodes += number("half", 0.5, "float") + number("most", 3, "float")
        nodes += f"""zeros = Unsqueeze(zero, first) {number("along", self.axis)} all = Shape(x)
            extent = Gather(all, along) length = Cast<to = {INTEGERS[self.element]}>(extent)\n"""
        if isinstance(self.bound, str):
            nodes += f"bound = Identity({self.bound})\n"
        else:
            nodes += number("bound", self.bound, self.element)
        return f"""g (float{whole} x, float{whole} z, float{self.shape(self.size)} h0,
                {self.element} n) => (count, state, y) {{
            {nodes} {self.condition("begins", "start", "h0")}
            unused, count, state, y = Loop("", begins, x, start, h0, z) <body =
                b (int64 trip, bool c, table, i, h, rows) => (go, same, later, next, updated)
                {{ {body} }}>
        }}"""

    def inputs(self, extent, n):
        return {
            "x": normal(*self.shape(extent)),
            "z": normal(*self.shape(extent), seed=1),
            "h0": normal(*self.shape(self.size), seed=2),
            "n": np.array(n, self.element),
        }

    def expected(self, inputs):
        x, rows, h, i = inputs["x"], inputs["z"].copy(), inputs["h0"], self.start
        extent = x.shape[self.axis]
        bound = {"n": int(inputs["n"]), "length": extent}.get(self.bound, self.bound)

        def block(place):
            at = place[0] * i + place[1]
            at = np.clip(at + extent * (at < 0 and self.wraps_negatives), 0, extent - self.size)
            return (*[slice(None)] * self.axis, slice(at, at + self.size))

        while COMPARISONS[self.comparison](i, bound) and (not self.may_stop or h.max() < 3):
            h = h / 2 + (rows[block(self.back)] if self.back else 0) + x[block(self.read)]
            rows[block(self.write)] = h
            i += self.step
        return {"count": np.array(i, self.element), "state": h, "y": rows}


def random_loop(seed):
    """Most places stay inside the tensors, and some leave them by a little."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    trips, size = pick(0, 1, 2, 5, 12, 12), pick(1, 1, 2)
    start, step = pick(0, 0, 1, -3, 20), pick(1, 1, -1, -1, 3)
    comparison = pick("Less", "LessOrEqual") if step > 0 else pick("Greater", "GreaterOrEqual")
    comparison = pick(comparison, comparison, "Unequal")
    bound = start + trips * step - np.sign(step) * comparison.endswith("OrEqual")
    margin = pick(0, 2, 3)
    extent = max(trips * size * abs(step), size) + 2 * margin

    def place(scale):
        lowest = min(scale * start, scale * (start + (trips - 1) * step))
        return scale, margin - lowest + pick(0, 0, 0, 0, 1, -1)

    write = place(pick(size, -size))
    behind = write[0] * step * pick(1, 1, 2, 0, -1)
    return WhileLoop(
        element=pick("int32", "int64"),
        start=start,
        step=step,
        comparison=comparison,
        bound=pick(int(bound), int(bound), int(bound), "n"),
        read=place(pick(size, -size, 1)),
        write=write,
        back=pick(None, (write[0], write[1] - behind)),
        extent=extent,
        axis=pick(0, 0, 1),
        size=size,
        wraps_negatives=pick(False, True),
        may_stop=pick(False, False, False, False, True),
    ), int(bound)


@pytest.mark.parametrize("seed", range(48))
def test_random_loops(rlx, seed):
    loop, bound = random_loop(seed)
    flags = ["--verify-ir", "--unroll", 0 if seed % 4 else 64]
    rlx.check(loop.text(), loop.inputs(loop.extent, bound), expected=loop.expected, flags=flags)


def loop_bodies(ir):
    return "\n".join(line for line in ir.splitlines() if line.startswith("    "))


@pytest.mark.parametrize(
    "loop",
    [
        WhileLoop(),
        WhileLoop(read=(-1, 99), write=(-1, 99), wraps_negatives=True),
        WhileLoop(start=1, back=(1, -1), wraps_negatives=True),
        WhileLoop(start=97, step=-1, comparison="GreaterOrEqual", bound=0, back=(1, 2), axis=1),
        WhileLoop(element="int64", read=(2, 0), write=(2, 0), size=2, extent=200),
        WhileLoop(bound="length", wraps_negatives=True),
        WhileLoop(bound="length", element="int64", start=1, read=(1, -1)),
    ],
)
def test_a_scan_is_recovered(rlx, loop):
    extents = [loop.extent, 1, 2] if loop.bound == "length" else [loop.extent]
    rlx.check(loop.text(), *(loop.inputs(extent, 0) for extent in extents), expected=loop.expected)
    ir = rlx.print_ir(loop.text())
    assert "conditional=0" in ir
    assert not re.search("dynamic|less|dims|check", loop_bodies(ir))


def test_a_loop_over_no_rows(rlx):
    loop = WhileLoop(bound="length")
    rlx.check(loop.text(), loop.inputs(0, 0), expected=loop.expected)


@pytest.mark.parametrize("element", INTEGERS)
def test_a_bound_that_is_an_input(rlx, element):
    loop = WhileLoop(element=element, bound="n", start=2)
    cases = [loop.inputs(100, n) for n in (np.iinfo(element).min, 2, 3, 50, 120)]
    rlx.check(loop.text(), *cases, expected=loop.expected)
    assert "conditional=0" in rlx.print_ir(loop.text())


def test_another_condition_is_kept(rlx):
    loop = WhileLoop(may_stop=True)
    inputs = loop.inputs(100, 0)
    assert 0 < loop.expected(inputs)["count"] < 100
    rlx.check(loop.text(), inputs, {**inputs, "x": inputs["x"] / 9}, expected=loop.expected)
    assert "max_trips=100, conditional=1" in rlx.print_ir(loop.text())


@pytest.mark.parametrize(
    ("start", "step", "comparison", "bound"),
    [
        (2**31 - 9, 2**30, "Less", 2**31 - 2),
        (2**31 - 4, 1, "Greater", 0),
        (2**31 - 4, 1, "Unequal", 3 - 2**31),
        (0, 2**30 + 1, "Less", 2**31 - 1),
        (2**31 - 4, 1, "Less", 2**31 - 1),
    ],
)
def test_a_counter_wraps_as_it_is_written(rlx, start, step, comparison, bound):
    constants = {"start": start, "step": step, "bound": bound}
    model = f"""g (float x) => (count, y, all) {{
        {"".join(number(name, value, "int32") for name, value in constants.items())}
        {number("most", 20)} {compared("begins", comparison, "start", "bound")}
        count, y, all = Loop(most, begins, start, x) <body =
            b (int64 trip, bool c, i, h) => (go, later, next, seen) {{
                later = Add(i, step) next = Add(h, x) seen = Identity(i)
                {compared("go", comparison, "later", "bound")} }}>
    }}"""
    seen = []
    while COMPARISONS[comparison](start, bound) and len(seen) < 20:
        seen.append(start)
        start = (start + step + 2**31) % 2**32 - 2**31
    expected = {"count": np.int32(start), "y": np.float32(1 + len(seen)), "all": np.int32(seen)}
    rlx.check(model, {"x": np.float32(1)}, expected=expected, flags=["--verify-ir"])


def counting(name, carries, results, bound, body):
    """A while loop over `name`, from 0 on. Each carry is (initial, before, after)."""
    initial, before, after = (", ".join(names) for names in zip(*carries, strict=True))
    return f"""{number(f"{name}_zero", 0)} {number(f"{name}_one", 1)}
        {name}_begins = Less({name}_zero, {bound})
        {name}_count, {results} = Loop("", {name}_begins, {name}_zero, {initial}) <body =
            b (int64 {name}_trip, bool {name}_c, {name}, {before})
            => ({name}_go, {name}_later, {after}) {{
                {name}_later = Add({name}, {name}_one) {name}_go = Less({name}_later, {bound})
                {body} }}>\n"""


def test_nested_loops_fill_a_table(rlx):
    cell = """a = Unsqueeze(i, first) b = Unsqueeze(j, first) at = Concat<axis = 0>(a, b)
        cost = ai.rlx.DynamicSlice(x, at, ones) sum = Add(left, cost)
        filled = ai.rlx.DynamicUpdateSlice(table, sum, at)"""
    carries = [("h", "left", "sum"), ("outer", "table", "filled")]
    row = counting("j", carries, "last, rows", "columns", cell)
    nodes = numbers("first", 0) + numbers("ones", 1, 1) + number("count", 70)
    nodes += number("columns", 80) + counting("i", [("z", "outer", "rows")], "y", "count", row)
    model = f"g (float[70, 80] x, float[70, 80] z, float[1, 1] h) => (y) {{ {nodes} }}"
    inputs = {"x": normal(70, 80), "z": normal(70, 80, seed=1), "h": np.zeros((1, 1), np.float32)}
    rlx.check(model, inputs, expected={"y": inputs["x"].cumsum(1)}, flags=["--verify-ir"])
    assert "dynamic" not in rlx.print_ir(model)


def test_gradient_of_a_while_loop(rlx):
    body = """at = Unsqueeze(i, first) before = Sub(at, ones) after = Add(at, ones)
        row = ai.rlx.DynamicSlice(x, after, ones) old = ai.rlx.DynamicSlice(rows, at, ones)
        other = ai.rlx.DynamicSlice(x, before, ones) product = Mul(old, other)
        sum = Add(row, product) next = Tanh(sum)
        updated = ai.rlx.DynamicUpdateSlice(rows, next, after)"""
    nodes = numbers("first", 0) + numbers("ones", 1) + number("count", 70)
    nodes += counting("i", [("z", "rows", "updated")], "y", "count", body)
    check(rlx, nodes, x=doubles(72), z=doubles(72, seed=1))


def test_a_carry_is_updated_in_place(rlx):
    body = """place = Gather(places, i) at = Unsqueeze(place, first)
        old = ai.rlx.DynamicSlice(bins, at, ones) more = Add(old, one)
        updated = ai.rlx.DynamicUpdateSlice(bins, more, at)"""
    nodes = numbers("first", 0) + numbers("ones", 1) + number("one", 1, "float")
    nodes += number("count", 99) + counting("i", [("z", "bins", "updated")], "y", "count", body)
    model = f"g (int32[99] places, float[50000] z) => (y) {{ {nodes} }}"
    places = np.random.default_rng(0).integers(-5, 60000, 99).astype(np.int32)
    plan = rlx.compile(model)
    outputs = plan.run({"places": places, "z": np.zeros(50000, np.float32)})
    assert_outputs(outputs, {"y": np.float32(np.bincount(places.clip(0, 49999), None, 50000))})
    assert plan.inspect()["arena_bytes"] < 1.5 * 4 * 50000


@pytest.mark.parametrize(("batch", "product"), [(1, "Mul"), (1, "MatMul"), (3, "MatMul")])
@pytest.mark.parametrize("is_seen", [False, True])
def test_a_sum_of_products_leaves_the_loop(rlx, batch, product, is_seen):
    model = f"""g (float[N, {batch}, 9] x, float[{batch}, 12] h0, float[12, 9] z) => (h, y, all) {{
        h, y, all = Scan(h0, z, x) <num_scan_inputs = 1, body =
          b (h1, sum, row) => (h2, both, out) {{
            mean = ReduceMean(row) moved = Add(h1, mean) h2 = Tanh(moved)
            t = Transpose(row) p = {product}(t, h2) q = Transpose(p) more = Add(q, sum)
            both = Add(more, z) out = Identity({"more" if is_seen else "h1"}) }}>
    }}"""
    others = {"h0": normal(batch, 12), "z": normal(12, 9)}
    plan = rlx.check(model, *({"x": normal(n, batch, 9), **others} for n in (1, 30)), atol=1e-4)
    np.testing.assert_array_equal(plan.run({"x": normal(0, batch, 9), **others})["y"], others["z"])
    ir = rlx.print_ir(model, "--skip-pass", "batch loop steps")
    assert bool(re.search("multiply|matmul", loop_bodies(ir))) == is_seen


def test_gradient_of_a_recurrent_weight(rlx):
    nodes = """last, y = Scan(h0, x) <num_scan_inputs = 1, body = b (h, row) => (next, out) {
        p = MatMul(h, w) q = MatMul(row, w) s = Add(p, q) next = Tanh(s) out = Identity(next) }>"""
    check(rlx, nodes, symbolic=[False], x=doubles(70, 2, 8), w=doubles(8, 8) / 4, h0=doubles(2, 8))


@pytest.mark.parametrize("start", ["ones", "at"])
def test_a_carry_is_updated_in_place_by_a_part_of_itself(rlx, start):
    body = f"""square = Mul(i, i) at = Unsqueeze(square, first) part = Slice(u, first, three)
        updated = ai.rlx.DynamicUpdateSlice(u, part, {start})"""
    nodes = numbers("first", 0) + numbers("ones", 1) + numbers("three", 3) + number("count", 99)
    nodes += counting("i", [("z", "u", "updated")], "y", "count", body)
    y = normal(50000)
    for i in range(99):
        at = 1 if start == "ones" else i * i
        y[at : at + 3] = y[:3].copy()
    model = f"g (float[50000] z) => (y) {{ {nodes} }}"
    plan = rlx.check(model, {"z": normal(50000)}, expected={"y": y})
    assert plan.inspect()["arena_bytes"] < 1.5 * y.nbytes
