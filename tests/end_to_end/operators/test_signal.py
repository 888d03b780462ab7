import numpy as np
import pytest

from harness import normal, parse


def as_complex(parts):
    return parts.astype(np.float64) @ np.array([1, 1j])[: parts.shape[-1]]


def as_parts(numbers):
    return {"y": np.stack([numbers.real, numbers.imag], -1).astype(np.float32)}


# One product, several stages, and a prime length.
@pytest.mark.parametrize("length", [1, 30, 400, 4096, 1031])
@pytest.mark.parametrize("parts", [1, 2])
def test_fixed_lengths(rlx, length, parts):
    x = normal(2, length, parts)
    text = f"g (float[N, {length}, {parts}] x) => (float[] y) {{ y = DFT(x) }}"
    rlx.check(text, {"x": x}, expected=as_parts(np.fft.fft(as_complex(x))), atol=2e-4)


def test_any_length_in_linear_memory(rlx):
    long = {"x": normal(1, 20011, 2)}
    plan = rlx.check(
        "g (float[N, L, 2] x) => (float[] y) { y = DFT<inverse = 1>(x) }",
        {"x": normal(3, 5, 2)},
        long,
        expected=lambda inputs: as_parts(np.fft.ifft(as_complex(inputs["x"]))),
    )
    assert plan.bench(long)["arena_bytes"] < 100 * long["x"].nbytes


@pytest.mark.parametrize("length", [5, 8, 21])
def test_one_sided_with_a_length(rlx, length):
    text = """g (float[2, 9, 3, 1] x) => (float[] y, float[] back) {
        y = DFT<onesided = 1>(x, length, axis)
        back = DFT<onesided = 1, inverse = 1>(y, length, axis)
    }"""
    x = normal(2, 9, 3, 1)
    spectrum = np.fft.rfft(x[..., 0], length, 1)
    expected = {**as_parts(spectrum), "back": np.fft.irfft(spectrum, length, 1)[..., None]}
    rlx.check(parse(text, length=np.int64(length), axis=np.int64(1)), {"x": x}, expected=expected)


@pytest.mark.parametrize("length", [20, 400, 2 * 67])
def test_the_outer_bins_of_a_real_signal_are_exactly_real(rlx, length):
    plan = rlx.compile("g (float[N, L, 1] x) => (float[] y) { y = DFT(x) }")
    bins = plan.run({"x": normal(19, length, 1)})["y"][:, [0, length // 2]]
    assert bins[..., 0].all() and not bins[..., 1].any()


def test_short_time_transform(rlx):
    text = "g (float[N, L, 1] x) => (float[] y) { y = STFT(x, step, window) }"
    model = parse(text, step=np.int64(160), window=np.hanning(400).astype(np.float32))
    x = normal(2, 1000, 1)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    expected = as_parts(np.fft.rfft(frames * np.hanning(400)))
    plan = rlx.check(model, {"x": x}, expected=expected, atol=1e-4)
    assert "longer than the signal" in plan.run_error({"x": x[:, :399]})


def test_the_exported_phase_of_a_negative_real_bin_is_that_of_atan2(rlx):
    text = """g (float[N, 20, 1] x) => (float[] phase, float[] other)
        <int64 first = {0}, int64 second = {1}, float zero = {0}, float pi = {3.14159274}> {
      s = DFT <onesided = 1> (x)
      re = Gather <axis = 2> (s, first)
      im = Gather <axis = 2> (s, second)
      slope = Div(im, re)
      angle = Atan(slope)
      above = Greater(im, zero)
      up = Add(angle, pi)
      down = Sub(angle, pi)
      turned = Where(above, up, down)
      left = Less(re, zero)
      phase = Where(left, turned, angle)
      other = Where(above, pi, zero)
    }"""
    x = normal(4, 20, 1) - 3
    bins = np.fft.rfft(x[..., 0].astype(np.float64))
    outputs = rlx.compile(text).run({"x": x})
    # The last bin is real too, and is turned as the graph says.
    assert (bins[:, -1].real < 0).any()
    np.testing.assert_allclose(outputs["phase"][:, -1], -np.pi * (bins[:, -1].real < 0), atol=1e-6)
    np.testing.assert_allclose(outputs["phase"][:, :-1], np.angle(bins)[:, :-1], atol=1e-4)
    assert (outputs["phase"][:, 0] > 3).all() and (outputs["other"][:, 0] == 0).all()
