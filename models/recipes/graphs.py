"""Loops and reductions, written as ONNX text. Matrices in loop bodies are initializers."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from models.cache import Array, Arrays


def _save(path: Path, graph: str, **weights: Array) -> None:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def _normal(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _uniform(seed: int, low: float, high: float, *shape: int) -> Array:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def scan_linear(path: Path) -> list[Arrays]:
    graph = """
    scan_linear (float[256] h0, float[4096,256] a, float[4096,256] b)
        => (float[256] last, float[4096,256] states) {
      last, states = Scan <num_scan_inputs = 2, body = step (
          float[256] h, float[256] at, float[256] bt) => (float[256] next, float[256] kept) {
        decayed = Mul(at, h)
        next = Add(decayed, bt)
        kept = Identity(next)
      }> (h0, a, b)
    }"""
    _save(path, graph)
    return [
        {"h0": _normal(0, 256), "a": _uniform(1, 0.5, 1, 4096, 256), "b": _normal(2, 4096, 256)}
    ]


def scan_rnn(path: Path) -> list[Arrays]:
    graph = """
    scan_rnn (float[1,64] h0, float[2048,1,64] x) => (float[1,64] last, float[2048,1,64] states) {
      last, states = Scan <num_scan_inputs = 1, body = step (
          float[1,64] h, float[1,64] xt) => (float[1,64] next, float[1,64] kept) {
        projected = MatMul(xt, W)
        recurrent = MatMul(h, U)
        sum = Add(projected, recurrent)
        next = Tanh(sum)
        kept = Identity(next)
      }> (h0, x)
    }"""
    _save(path, graph, W=_normal(0, 64, 64) / 8, U=_normal(1, 64, 64) / 10)
    return [{"h0": _normal(2, 1, 64), "x": _normal(3, 2048, 1, 64)}]


def while_decay(path: Path) -> list[Arrays]:
    graph = """
    while_decay (float[16] x) => (float[16] y) <float rate = {0.999}, float floor = {0.0001}> {
      first_largest = ReduceMax <keepdims = 0> (x)
      enter = Greater(first_largest, floor)
      y = Loop <body = step (int64 trip, bool going, float[16] value)
          => (bool again, float[16] next) {
        next = Mul(value, rate)
        largest = ReduceMax <keepdims = 0> (next)
        again = Greater(largest, floor)
      }> ("", enter, x)
    }"""
    _save(path, graph)
    return [{"x": np.linspace(1, 2, 16, dtype=np.float32)}]


def _single_operator(path: Path, graph: str, *shape: int) -> list[Arrays]:
    _save(path, graph)
    return [{"x": _normal(0, *shape)}]


def softmax_rows(path: Path) -> list[Arrays]:
    graph = """
    softmax_rows (float[4096,1024] x) => (float[4096,1024] y) { y = Softmax <axis = -1> (x) }"""
    return _single_operator(path, graph, 4096, 1024)


def softmax_channels(path: Path) -> list[Arrays]:
    graph = """
    softmax_channels (float[1,21,512,512] x) => (float[1,21,512,512] y) {
      y = Softmax <axis = 1> (x)
    }"""
    return _single_operator(path, graph, 1, 21, 512, 512)


def topk(path: Path) -> list[Arrays]:
    graph = """
    topk (float[8,151936] x) => (float[8,50] values, int64[8,50] indices) <int64[1] k = {50}> {
      values, indices = TopK(x, k)
    }"""
    return _single_operator(path, graph, 8, 151936)


def cumsum(path: Path) -> list[Arrays]:
    graph = """
    cumsum (float[64,65536] x) => (float[64,65536] y) <int64 axis = {1}> { y = CumSum(x, axis) }"""
    return _single_operator(path, graph, 64, 65536)


def reduce_split(path: Path) -> list[Arrays]:
    graph = """
    reduce_split (float[32,64,56,56] x) => (float[64] y) {
      y = ReduceMean <axes = [0, 2, 3], keepdims = 0> (x)
    }"""
    return _single_operator(path, graph, 32, 64, 56, 56)


def scan_state_space(path: Path) -> list[Arrays]:
    """A selective state-space layer, as in Mamba: 64 channels of 16 states."""
    graph = """
    scan_state_space (float[64,16] h0, float[1024,64,1] delta, float[1024,64,1] u,
                      float[1024,1,16] b, float[1024,1,16] c)
        => (float[64,16] last, float[1024,64] y) <int64[1] state_axis = {1}> {
      last, y = Scan <num_scan_inputs = 4, body = step (
          float[64,16] h, float[64,1] dt, float[64,1] ut, float[1,16] bt, float[1,16] ct)
          => (float[64,16] next, float[64] yt) {
        exponent = Mul(dt, A)
        decay = Exp(exponent)
        decayed = Mul(decay, h)
        drive = Mul(dt, ut)
        driven = Mul(drive, bt)
        next = Add(decayed, driven)
        read = Mul(next, ct)
        yt = ReduceSum <keepdims = 0> (read, state_axis)
      }> (h0, delta, u, b, c)
    }"""
    _save(path, graph, A=_uniform(0, -4, -0.5, 64, 16))
    inputs = {
        "h0": _normal(1, 64, 16),
        "delta": _uniform(2, 0.01, 0.2, 1024, 64, 1),
        "u": _normal(3, 1024, 64, 1),
        "b": _normal(4, 1024, 1, 16),
        "c": _normal(5, 1024, 1, 16),
    }
    return [inputs]


def scan_viterbi(path: Path) -> list[Arrays]:
    """The forward pass over 32 states, with back pointers."""
    graph = """
    scan_viterbi (float[32] start, float[2048,32] emissions)
        => (float[32] last, int64[2048,32] pointers) <int64[1] column = {1}> {
      last, pointers = Scan <num_scan_inputs = 1, body = step (
          float[32] score, float[32] emission) => (float[32] next, int64[32] pointer) {
        origins = Unsqueeze(score, column)
        paths = Add(origins, transitions)
        best = ReduceMax <axes = [0], keepdims = 0> (paths)
        pointer = ArgMax <axis = 0, keepdims = 0> (paths)
        next = Add(best, emission)
      }> (start, emissions)
    }"""
    _save(path, graph, transitions=_normal(0, 32, 32))
    return [{"start": _normal(1, 32), "emissions": _normal(2, 2048, 32)}]


def scan_kalman(path: Path) -> list[Arrays]:
    """A Kalman filter with four states and one measurement."""
    graph = """
    scan_kalman (float[4,1] x0, float[4,4] p0, float[2048,1,1] z)
        => (float[4,1] last, float[4,4] covariance, float[2048,4,1] states) <float R = {0.5}> {
      last, covariance, states = Scan <num_scan_inputs = 1, body = step (
          float[4,1] x, float[4,4] p, float[1,1] zt)
          => (float[4,1] next_x, float[4,4] next_p, float[4,1] kept) {
        predicted_x = MatMul(F, x)
        moved_p = MatMul(F, p)
        predicted_p = Gemm <transB = 1> (moved_p, F, Q)
        cross = Gemm <transB = 1> (predicted_p, H)
        observed_p = MatMul(H, predicted_p)
        spread = MatMul(H, cross)
        variance = Add(spread, R)
        gain = Div(cross, variance)
        expected = MatMul(H, predicted_x)
        innovation = Sub(zt, expected)
        correction = Mul(gain, innovation)
        next_x = Add(predicted_x, correction)
        shrink = MatMul(gain, observed_p)
        next_p = Sub(predicted_p, shrink)
        kept = Identity(next_x)
      }> (x0, p0, z)
    }"""
    identity = np.eye(4, dtype=np.float32)
    dynamics = 0.95 * identity + 0.1 * np.eye(4, k=1, dtype=np.float32)
    _save(path, graph, F=dynamics, Q=0.01 * identity, H=identity[:1])
    return [{"x0": _normal(0, 4, 1), "p0": identity, "z": _normal(1, 2048, 1, 1)}]
