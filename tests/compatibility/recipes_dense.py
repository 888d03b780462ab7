"""Products, in every layout and format of weights."""

import numpy as np
from recipe import Recipe, integers, model_of, recipe

from harness import normal


@recipe
def products():
    model = model_of(
        "float[N, 20] x, float[N, 19] residual, float[2, 20, 3] other, "
        "float[N, 1] gate, bool spare",
        """p = MatMul(x, w)  biased = Add(p, bias)  sum = Add(biased, residual)
        clamped = Clip(sum, lowest, highest)
        q = MatMul(x, v)  bent = Tanh(q)  gated = Mul(bent, gate)
        batched = MatMul(x, other)  shifted = Add(batched, shift)  scaled = Mul(shifted, gain)""",
        "clamped gated scaled",
        w=normal(20, 19),
        v=normal(20, 5),
        bias=normal(19),
        shift=normal(3),
        gain=normal(1),
        lowest=np.float32(-2),
        highest=np.float32(3),
    )
    model.metadata_props.add(key="purpose", value="compatibility")
    inputs = {
        "x": normal(7, 20),
        "residual": normal(7, 19),
        "other": normal(2, 20, 3),
        "gate": normal(7, 1),
        "spare": np.array(True),
    }
    return Recipe(model, inputs, flags=["--keep-input", "shift", "--dim", "N=1..64"])


@recipe
def convolutions():
    model = model_of(
        "float[N, 6, H, 9] x, float[4, 6, 2, 2] given",
        """c = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, dense, bias)  direct = Relu(c)
        grouped = Conv<group = 2, dilations = [2, 2]>(x, halves)
        depthwise = Conv<group = 6, pads = [1, 1, 1, 1]>(x, single)
        plain = Conv(x, given)
        largest, where = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        inside = AveragePool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1]>(x)
        padded = AveragePool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1],
                             count_include_pad = 1>(x)
        length = LpPool<kernel_shape = [4, 4], strides = [4, 4]>(x)""",
        "direct grouped depthwise plain largest where inside padded length",
        dense=normal(18, 6, 3, 3),
        bias=normal(18),
        halves=normal(10, 3, 2, 2),
        single=normal(6, 1, 3, 3),
    )
    return Recipe(model, {"x": normal(1, 6, 7, 9), "given": normal(4, 6, 2, 2)})


@recipe
def convolution_chain():
    model = model_of(
        "float[1, 4, H, W] x",
        """d = Conv<group = 4, pads = [0, 1, 0, 1]>(x, single)  e = Conv(d, wide, bias)
        bent = Tanh(e)  p = Conv(bent, narrow)  y = Add(p, d)""",
        "y",
        single=normal(4, 1, 3, 3),
        wide=normal(9, 4, 1, 1),
        bias=normal(9),
        narrow=normal(4, 9, 1, 1),
    )
    return Recipe(model, {"x": normal(1, 4, 5, 6)})


def _winograd(batch, channels, side):
    """The compiler picks the tile from these sizes. Only the first image is returned."""
    model = model_of(
        f"float[{batch}, {channels}, {side}, {side}] x",
        "y = Conv<pads = [1, 1, 1, 1]>(x, w)  first = Gather(y, zero)",
        "first",
        w=normal(channels, channels, 3, 3) / 16,
        zero=np.int64(0),
    )
    return Recipe(model, {"x": integers(np.float32, -2, 3, batch, channels, side, side)})


@recipe
def winograd_2x2():
    return _winograd(48, 32, 2)


@recipe
def winograd_4x4():
    return _winograd(2, 16, 12)


@recipe
def line_tiles():
    model = model_of(
        "float[1, 48, L] x",
        "y = Conv<pads = [3, 3], dilations = [2]>(x, w)",
        "y",
        w=normal(16, 48, 7) / 16,
    )
    return Recipe(model, {"x": integers(np.float32, -2, 3, 1, 48, 160)})


def _tied(*flags, **tolerances):
    model = model_of(
        "int64[N] ids, float[N, 40] x",
        "rows = Gather(table, ids)  p = MatMul(x, head)  y = Add(p, bias)",
        "rows y",
        table=normal(35, 40),
        head=normal(35, 40).T.copy(),
        bias=normal(35),
    )
    inputs = {"ids": np.array([0, 34, -2, 17]), "x": normal(4, 40) / 8}
    return Recipe(model, inputs, flags=list(flags), **tolerances)


@recipe
def weights_f32():
    return _tied()


@recipe
def weights_f16():
    return _tied("--weights", "f16", reference_tolerance=2e-3)


@recipe
def weights_int8():
    return _tied("--weights", "int8", tolerance=5e-4, reference_tolerance=2e-2)


@recipe
def weights_int4():
    return _tied("--weights", "int4", tolerance=5e-4, reference_tolerance=0.25)


@recipe
def weights_of_5_and_6_bits():
    """So many matrices get 5 bits, and the first ones 6."""
    count = 27
    steps = [f"p{n} = MatMul(h{n}, w{n})  h{n + 1} = Add(h{n}, p{n})" for n in range(count)]
    weights = {f"w{n}": normal(20, 20, seed=n) / 32 for n in range(count)}
    model = model_of("float[N, 20] h0", "  ".join(steps), f"h{count}", **weights)
    flags = ["--weights", "int4"]
    inputs = {"h0": normal(3, 20)}
    return Recipe(model, inputs, flags=flags, tolerance=5e-4, reference_tolerance=0.15)


@recipe
def weights_with_wide_headers():
    depth, columns, block = 40, 19, 16
    model = model_of(
        f"float[N, {depth}] x",
        f"""y = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = 4,
                                          block_size = {block}>(x, codes, scales, zeros)""",
        "y",
        codes=integers(np.uint8, 0, 256, columns, 3, block // 2),
        scales=normal(columns * 3) / 16,
        zeros=integers(np.uint8, 0, 256, columns * 2),
    )
    return Recipe(model, {"x": normal(3, depth)})


def _for_onednn(*flags, **tolerances):
    model = model_of(
        "float[N, 40] x, float[1, 4, 6, 5] image",
        "p = MatMul(x, w)  y = Relu(p)  filtered = Conv<pads = [1, 1, 1, 1]>(image, filter, bias)",
        "y filtered",
        w=normal(40, 27) / 8,
        filter=normal(5, 4, 3, 3) / 8,
        bias=normal(5),
    )
    inputs = {"x": normal(3, 40), "image": normal(1, 4, 6, 5)}
    flags = ["--kernels", "onednn", *flags]
    return Recipe(model, inputs, flags=flags, needs="onednn", **tolerances)


@recipe
def onednn():
    return _for_onednn()


@recipe
def onednn_bf16():
    return _for_onednn("--precision", "bf16", tolerance=3e-2)


@recipe
def integer_products():
    """The weights fill their range, so that the layout's marks of risk are stored too."""
    model = model_of(
        "uint8[N, 70] x, uint8[1, 6, 5, 4] image, float[N, 70] real",
        """p = MatMulInteger(x, w, zero, column_zeros)  sums = Add(p, offsets)
        grouped = ConvInteger<group = 2, pads = [1, 0, 1, 1]>(image, halves, zero)
        depthwise = ConvInteger<group = 6, pads = [1, 1, 1, 1]>(image, single, zero)
        d = com.microsoft.DynamicQuantizeMatMul(real, w, column_scales, column_zeros, bias)
        dynamic = Tanh(d)""",
        "sums grouped depthwise dynamic",
        w=integers(np.uint8, 0, 256, 70, 19),
        zero=np.uint8(123),
        offsets=integers(np.int32, -999, 999, 19),
        column_zeros=integers(np.uint8, 100, 156, 19),
        column_scales=np.linspace(1e-4, 1e-3, 19, dtype=np.float32),
        bias=normal(19),
        halves=integers(np.uint8, 0, 256, 10, 3, 3, 3),
        single=integers(np.uint8, 0, 256, 6, 1, 3, 3),
    )
    # Multiples of 1/64 over 255 steps, so that no value lies near a rounding's edge.
    real = integers(np.float32, -128, 128, 3, 70) / 64
    real[0, :2] = -2, 127 / 64
    inputs = {
        "x": integers(np.uint8, 0, 256, 3, 70),
        "image": integers(np.uint8, 0, 256, 1, 6, 5, 4),
        "real": real,
    }
    return Recipe(model, inputs)


@recipe
def integer_winograd():
    model = model_of(
        "uint8[1, 16, 12, 12] x",
        "y = ConvInteger<pads = [1, 1, 1, 1]>(x, w, zero)",
        "y",
        w=integers(np.uint8, 0, 128, 3, 16, 3, 3),
        zero=np.uint8(9),
    )
    return Recipe(model, {"x": integers(np.uint8, 0, 256, 1, 16, 12, 12)})


@recipe
def quantized_residual():
    """Every scale is a power of two, so that every rounding is exact."""
    model = model_of(
        "int8[1, 8, 4, 4] x",
        """real = DequantizeLinear(x, step, zero)
        filter = DequantizeLinear(w, weight_step)
        bias = DequantizeLinear(offsets, sum_step)
        c = Conv<pads = [1, 1, 1, 1]>(real, filter, bias)
        q = QuantizeLinear(c, coarse, zero)  rounded = DequantizeLinear(q, coarse, zero)
        sum = Add(rounded, real)  y = QuantizeLinear(sum, coarser, zero)""",
        "y",
        w=integers(np.int8, -20, 21, 8, 8, 3, 3),
        offsets=integers(np.int32, -999, 999, 8),
        zero=np.int8(-3),
        step=np.float32(2**-4),
        weight_step=np.float32(2**-7),
        sum_step=np.float32(2**-11),
        coarse=np.float32(2**-3),
        coarser=np.float32(2**-2),
    )
    return Recipe(model, {"x": integers(np.int8, -128, 128, 1, 8, 4, 4)})


@recipe
def attention():
    model = model_of(
        "float[1, 2, S, 8] q, float[1, 2, T, 8] k, float[1, 2, T, 4] v, "
        "float[1, 2, S, T] bias, bool[1, 1, S, T] seen",
        """turned = Transpose<perm = [0, 1, 3, 2]>(k)
        s = MatMul(q, turned)  u = Div(s, three)  h = Tanh(u)  c = Mul(h, three)
        t = Add(c, bias)  p = Softmax<axis = -1>(t)  capped = MatMul(p, v)

        q2 = Neg(q)  s2 = MatMul(q2, turned)  u2 = Div(s2, three)
        t2 = Where(seen, u2, moderate)  p2 = Softmax<axis = -1>(t2)  replaced = MatMul(p2, v)

        q3 = Abs(q)  s3 = MatMul(q3, turned)  m = Where(seen, zero, never)  t3 = Add(s3, m)
        p3 = Softmax<axis = -1>(t3)  n = IsNaN(p3)
        g = Where(n, zero, p3)  guarded = MatMul(g, v)""",
        "capped replaced guarded",
        three=np.float32(3),
        moderate=np.float32(-3),
        zero=np.float32(0),
        never=np.float32(-np.inf),
    )
    inputs = {
        "q": normal(1, 2, 3, 8),
        "k": normal(1, 2, 5, 8),
        "v": normal(1, 2, 5, 4),
        "bias": normal(1, 2, 3, 5),
        "seen": np.tri(3, 5, -1, bool).reshape(1, 1, 3, 5),
    }
    return Recipe(model, inputs)
