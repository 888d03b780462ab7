"""Indexing, sizes that depend on data, loops, branches, state and calls of the application."""

import numpy as np
from recipe import Recipe, integers, model_of, recipe
from tiny_decoders import decoder, greedy, request

from harness import normal


@recipe
def indexing():
    modes = ("none", "add", "mul", "min", "max")
    scatters = "\n".join(
        f'{mode} = ScatterElements<axis = 1, reduction = "{mode}">(x, places, updates)'
        for mode in modes
    )
    model = model_of(
        "float[N, 5] x, int64[N, 2] places, float[N, 2] updates, int64[2, 2] pairs, float[2] pair",
        f"""{scatters}
        columns = Gather<axis = 1>(x, pairs)  picked = GatherND(x, pairs)
        first = Slice(places, zeros, ones, ones)  each = GatherND<batch_dims = 1>(x, first)
        elements = GatherElements<axis = 1>(x, places)  replaced = ScatterND(x, pairs, pair)
        best, best_at = TopK(x, twos)  worst, worst_at = TopK<axis = 0, largest = 0>(x, twos)""",
        " ".join(modes) + " columns picked each elements replaced best best_at worst worst_at",
        zeros=np.array([0]),
        ones=np.array([1]),
        twos=np.array([2]),
    )
    inputs = {
        "x": normal(3, 5),
        "places": np.array([[0, 4], [-2, 1], [2, 0]]),
        "updates": normal(3, 2),
        "pairs": np.array([[2, -1], [0, 3]]),
        "pair": normal(2),
    }
    return Recipe(model, inputs)


@recipe
def dynamic_slices():
    model = model_of(
        "float[N, 5] x, float[2, 2] update, int32[2] starts",
        """block = ai.rlx.DynamicSlice(x, starts, sizes)
        updated = ai.rlx.DynamicUpdateSlice(x, update, starts)""",
        "block updated",
        sizes=np.array([2, 2]),
    )
    inputs = {"x": normal(4, 5), "update": normal(2, 2), "starts": np.array([1, 7], np.int32)}

    def reference(given):
        updated = given["x"].copy()
        updated[1:3, 3:] = given["update"]
        return {"block": given["x"][1:3, 3:], "updated": updated}

    return Recipe(model, inputs, reference)


@recipe
def machine_code():
    model = model_of(
        "double[N] x, int64 n, int64[2] places, int64[1] k",
        """grown = Exp(x)  total = ReduceSum(grown)
        walked = Loop(n, "", x) <body = b (int64 i, bool c, h) => (go, next) {
            go = Identity(c)  picked = Gather(h, places)  most = ReduceMax(picked)
            draw = RandomUniform<dtype = 11, shape = [1]>()  nothing = Floor(draw)
            shares = Softmax(h)  turned = Atan(shares)  next = Sum(turned, most, nothing) }>
        ordered = Loop(n, "", x) <body = b (int64 i, bool c, h) => (go, next) {
            go = Identity(c)  best, at = TopK(h, k)  least = ReduceMin(best)
            next = Sub(h, least) }>""",
        "total walked ordered",
    )
    inputs = {
        "x": normal(40, dtype=np.float64),
        "n": np.array(3),
        "places": np.array([2, -1]),
        "k": np.array([2]),
    }

    def reference(given):
        walked = ordered = given["x"]
        for _ in range(given["n"]):
            shares = np.exp(walked) / np.exp(walked).sum()
            walked = np.arctan(shares) + walked[given["places"]].max()
            ordered = ordered - np.sort(ordered)[-2]
        total = np.exp(given["x"]).sum(keepdims=True)
        return {"total": total, "walked": walked, "ordered": ordered}

    return Recipe(model, inputs, reference, flags=["--dim", "N=40..90000"])


@recipe
def sizes_from_data():
    model = model_of(
        "int64[N] x, int64[1] end, float[1, 6, 4] boxes, float[1, 2, 6] scores, float[M] other",
        """nonzero = NonZero(x)  start = Slice(x, zeros, end)  shape = Shape(start)
        count = Size(x)  counted = Range(zero, count, one)
        values, firsts, groups, sizes = Unique(x)  in_order = Unique<sorted = 0>(x)
        kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, twos, overlap, least)
        real = Cast<to = 1>(x)  broadcast = Add(real, other)
        rest = Mod(count, four)  quarter = Div(count, four)
        pairs = Reshape(x, two_columns)""",
        "nonzero start shape counted values firsts groups sizes in_order kept broadcast rest "
        "quarter pairs",
        zero=np.array(0),
        one=np.array(1),
        four=np.array(4),
        zeros=np.array([0]),
        twos=np.array([2]),
        two_columns=np.array([-1, 2]),
        overlap=np.float32([0.3]),
        least=np.float32([-0.5]),
    )
    inputs = {
        "x": np.array([3, 0, -1, 3, 0, 7]),
        "end": np.array([-2]),
        "boxes": 1 + np.abs(normal(1, 6, 4)),
        "scores": normal(1, 2, 6),
        "other": normal(1),
    }
    return Recipe(model, inputs)


@recipe
def loops():
    """Each way in which a carry is handed over, a loop inside a kernel, and a branch."""
    model = model_of(
        "float[T, 4] rows, float[4] start, int64 trips, bool go",
        """trailed, turned, doubled, trail = Scan<num_scan_inputs = 1,
                body = mix (float[4] a, float[4] b, float[4] c, float[4] line)
                => (float[4] a2, float[4] b2, float[4] c2, float[4] seen) {
            sum = Add(a, line)  a2 = Softmax(sum)  seen = Identity(a2)
            b2 = Gather(b, rotation)  c2 = Add(c, a2) }>(start, start, start, rows)

        last, states = Scan<num_scan_inputs = 1, body = recur (float[4] h, float[4] row)
                => (float[4] next, float[4] shown) {
            kept = Mul(h, start)  next = Add(kept, row)  shown = Identity(next) }>(start, rows)

        grown, peaks = Loop<body = grow (int64 trip, bool going, float[?] all)
                => (bool again, float[?] more, float[?] top) {
            more = Concat<axis = 0>(all, all)  top = Slice(more, zeros, twos)
            again = Less(trip, two) }>(trips, go, start)

        chosen = If<then_branch = one () => (float[?] few) { few = Neg(start) },
                    else_branch = other () => (float[?] many) { many = Exp(grown) }>(go)""",
        "last states trailed turned doubled trail grown peaks chosen",
        rotation=np.array([1, 2, 3, 0]),
        zeros=np.array([0]),
        twos=np.array([2]),
        two=np.array(2),
    )
    inputs = {"rows": normal(5, 4), "start": normal(4), "trips": np.array(9), "go": np.array(True)}
    return Recipe(model, inputs)


@recipe
def endurance():
    """tests/endurance runs this plan too, and describes it."""
    k, column = np.ogrid[:16, :16]
    model = model_of(
        "float[N, 16] x, int64 trips, uint8[M] tag",
        """first = MatMul(x, w)
        y, sums = Loop<body = step (int64 trip, bool going, float[N, 16] h)
                => (bool again, float[N, 16] next, float sum) {
            product = MatMul(h, w)  next = Mod<fmod = 1>(product, seven)
            sum = ReduceSum<keepdims = 0>(next)
            made = Add(trip, one)  again = Less(made, trips) }>("", go, first)
        flat = Reshape(y, any)  positions = NonZero(flat)  length = Shape(tag)""",
        "y sums positions length",
        w=np.float32((k * column + k + 2 * column) % 5),
        seven=np.float32(7),
        one=np.array(1),
        go=np.array(True),
        any=np.array([-1]),
    )
    x = integers(np.float32, 0, 7, 3, 16)
    return Recipe(model, {"x": x, "trips": np.array(4), "tag": np.zeros(5, np.uint8)})


@recipe
def saved_state():
    model = model_of(
        "float[B, 1] x, float[B, P] past, int8[3] counts",
        """present = Concat<axis = 1>(past, x)  history = Neg(present)
        more = Add(counts, steps)  counted = Neg(more)""",
        "history counted present more",
        steps=np.int8([1, 2, 3]),
    )
    earlier = {"x": normal(3, 1, seed=1)}

    def reference(given):
        return {"history": -np.hstack([earlier["x"], given["x"]]), "counted": np.int8([-2, -4, -6])}

    flags = ["--state", "present=past", "--state", "more=counts"]
    return Recipe(model, {"x": normal(3, 1)}, reference, flags, earlier_inputs=earlier)


@recipe
def starting_state():
    model = model_of(
        "float[?, 2] x, float[?, 2] sum, float[2] gain",
        "next = Add(sum, x)  y = Mul(next, gain)  halved = Mul(gain, half)",
        "y next halved",
        gain=np.float32([3, 4]),
        half=np.float32(0.5),
    )
    flags = ["--state", "next=sum", "--state", "halved=gain"]

    def reference(given):
        return {"y": (normal(3, 2, seed=1) + given["x"]) * np.float32([1.5, 2])}

    earlier = {"x": normal(3, 2, seed=1)}
    return Recipe(model, {"x": normal(3, 2)}, reference, flags, earlier_inputs=earlier)


@recipe
def optional_inputs():
    model = model_of(
        "optional(float[N]) x, optional(float[M]) hint",
        """has_x = OptionalHasElement(x)  has_hint = OptionalHasElement(hint)
        content = OptionalGetElement(x)  y = Neg(content)""",
        "has_x has_hint y",
    )

    def reference(given):
        return {"has_x": np.True_, "has_hint": np.False_, "y": -given["x"]}

    return Recipe(model, {"x": normal(3)}, reference)


@recipe
def host_calls():
    """application.c serves it."""
    model = model_of(
        "",
        """total = Loop<body = step (int64 trip, bool going, float[2] sum)
                => (bool again, float[2] next) {
            seen, goes_on = ai.rlx.Hook<name = "sum">(sum)
            chunk, is_present = ai.rlx.Infeed<name = "in", shape = [2], capacity = 8>()
            next = Add(sum, chunk)
            scaled = ai.rlx.CustomCall<name = "scale", config = "3">(next)
            sent = ai.rlx.Outfeed<name = "out", capacity = 8>(scaled)
            unseen, unasked = ai.rlx.Hook<name = "unset">(scaled)
            again = And(is_present, goes_on) }>("", go, zeros)""",
        "total",
        go=np.array(True),
        zeros=np.zeros(2, np.float32),
    )

    def reference(given):
        # The trip that finds the stream ended adds zeros.
        sums = np.pad(given["chunks"], [(1, 1), (0, 0)]).cumsum(0)
        return {"rows": np.vstack([sums[:-1], 3 * sums[1:]])}

    return Recipe(model, {"chunks": normal(3, 2)}, reference, needs="application")


@recipe
def kept_cache():
    model, opening = decoder(), [5, 17, 3, 60]
    text = [*opening, *greedy(model, opening, 5), 9]
    return Recipe(
        model,
        request([text], 8),
        lambda inputs: {"tokens": np.array([greedy(model, text, 8)])},
        flags=["--generate", "--no-native-code"],
        earlier_inputs=request([opening], 5),
    )
