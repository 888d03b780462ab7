"""Plans for CUDA. Making them needs NVRTC, but no GPU."""

from dataclasses import replace

import numpy as np
import recipes_dense
from recipe import Recipe, model_of, recipe

from harness import normal

# One architecture keeps the plans small; later GPUs use its PTX.
CUDA = ["--target", "cuda", "--cuda-arch", "sm_80"]
# y[i] = x[i] * factor + (count + large + shift), with a block of threads for each row of 4.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.visible .entry affine(.param .u64 x, .param .u64 y, .param .f32 factor, .param .s32 count,
                       .param .s64 large, .param .f64 shift) {
  .reg .u32 row, column, index;
  .reg .u64 source, target;
  .reg .s64 whole, other;
  .reg .f64 wide, fraction;
  .reg .f32 value, scale, term;
  mov.u32 row, %ctaid.x;
  mov.u32 column, %tid.x;
  mad.lo.u32 index, row, 4, column;
  ld.param.u64 source, [x];
  ld.param.u64 target, [y];
  mad.wide.u32 source, index, 4, source;
  mad.wide.u32 target, index, 4, target;
  ld.param.s32 whole, [count];
  ld.param.s64 other, [large];
  add.s64 whole, whole, other;
  cvt.rn.f64.s64 wide, whole;
  ld.param.f64 fraction, [shift];
  add.f64 wide, wide, fraction;
  cvt.rn.f32.f64 term, wide;
  ld.param.f32 scale, [factor];
  ld.f32 value, [source];
  fma.rn.f32 value, value, scale, term;
  st.f32 [target], value;
  ret;
}
"""


@recipe
def cuda_launch():
    model = model_of(
        "float[N, 4] x",
        f"""rows = Shape<end = 1>(x)
        y = ai.rlx.Launch<entry = "affine", image = "{KERNEL}", block = [4], shared_bytes = 64,
            arguments = ["input", "output", "float32", "int32", "int64", "float64"]>(
            rows, x, factor, rows, large, shift)""",
        "y",
        factor=np.float32(1.5),
        large=np.int64(2**33),
        shift=np.float64(0.25 - 2**33),
    )

    def reference(given):
        return {"y": 1.5 * given["x"] + len(given["x"]) + 0.25}

    return Recipe(model, {"x": normal(3, 4)}, reference, CUDA, needs="cuda")


@recipe
def cuda_generated_kernels():
    """Each kind of generated kernel, and a thunk that falls back to the host."""
    model = model_of(
        "float[T, 4] rows, float[4] start, float[4, 4] w",
        """bent = Tanh(rows)
        decayed = Scan<num_scan_inputs = 1, body = decay (float[4] h, float[4] row)
                => (float[4] next) { kept = Mul(h, start)  next = Add(kept, row) }>(start, bent)
        mixed = Scan<num_scan_inputs = 1, body = mix (float[4] s, float[4] line)
                => (float[4] s2) { p = MatMul(s, w)  s2 = Add(p, line) }>(start, bent)
        determinant = Det(w)""",
        "decayed mixed determinant",
    )
    inputs = {"rows": normal(5, 4), "start": normal(4) / 2, "w": normal(4, 4) / 2}
    return Recipe(model, inputs, flags=CUDA, needs="cuda")


def _products(*flags, tolerance):
    model = model_of(
        "float[N, 32] x, float[1, 8, 5, 5] image",
        """p = MatMul(x, w)  biased = Add(p, bias)  y = Relu(biased)
        filtered = Conv<pads = [1, 1, 1, 1]>(image, filter)""",
        "y filtered",
        w=normal(32, 24) / 8,
        bias=normal(24),
        filter=normal(8, 8, 3, 3) / 8,
    )
    inputs = {"x": normal(3, 32), "image": normal(1, 8, 5, 5)}
    return Recipe(model, inputs, flags=[*CUDA, *flags], needs="cuda", tolerance=tolerance)


@recipe
def cuda_products():
    return _products(tolerance=1e-4)


@recipe
def cuda_products_fp16():
    return _products("--precision", "fp16", tolerance=1e-2)


@recipe
def cuda_growing_attention():
    """A cache that grows stays at its capacity, and attention reads its length on the device."""
    model = model_of(
        "float[1, 2, 1, 8] q, float[1, 2, P, 8] past, int64 trips",
        """last, cache = Loop<body = step (int64 trip, bool going, float[1, 2, 1, 8] h,
                float[1, 2, K, 8] keys) => (bool again, float[1, 2, 1, 8] next,
                                            float[1, 2, L, 8] more) {
            again = Identity(going)  more = Concat<axis = 2>(keys, h)
            next = Attention(h, more, more) }>(trips, "", q, past)""",
        "last cache",
        opset=23,
    )
    inputs = {"q": normal(1, 2, 1, 8), "past": normal(1, 2, 3, 8), "trips": np.array(5)}
    return Recipe(model, inputs, flags=CUDA, needs="cuda")


def _moved_to_cuda(made):
    """Its outputs are the reference's, so they are as far off as the weights' rounding."""
    tolerance = made.reference_tolerance or made.tolerance
    return replace(made, flags=[*CUDA, *made.flags], needs="cuda", tolerance=tolerance)


@recipe
def cuda_weights_f16():
    return _moved_to_cuda(recipes_dense.weights_f16())


@recipe
def cuda_weights_int8():
    return _moved_to_cuda(recipes_dense.weights_int8())


@recipe
def cuda_weights_int4():
    return _moved_to_cuda(recipes_dense.weights_with_wide_headers())
