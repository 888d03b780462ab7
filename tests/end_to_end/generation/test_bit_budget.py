"""Which matrices `--weights int4` gives more bits, and what that may cost."""

import re

import numpy as np
import pytest

from harness import normal, onnx_runtime, parse

WIDTH = 64
LAYER = """
    n# = LayerNormalization(h#, gain) [query#] q# = MatMul(n#, query#)
    k# = Transpose(q#) s# = MatMul(q#, k#) p# = Softmax(s#) a# = MatMul(p#, q#)
    [out#] o# = MatMul(a#, out#) g# = Add(h#, o#)
    m# = LayerNormalization(g#, gain) [up#] u# = MatMul(m#, up#) r# = Relu(u#)
    [down#] d# = MatMul(r#, down#) h+ = Add(g#, d#)"""
SHAPES = {"query": (WIDTH, 32), "out": (32, WIDTH), "up": (WIDTH, 256), "down": (256, WIDTH)}
INPUTS = {"ids": np.arange(0, 640, 16)}


def transformer(layers, heavy_layers=()):
    """With a tied table, and in some layers a neuron whose weights are larger than the others'."""
    table = normal(640, WIDTH)
    weights = {"table": table, "head": table.T.copy(), "gain": np.ones(WIDTH, np.float32)}
    body = "h0 = Gather(table, ids)"
    for layer in range(layers):
        body += LAYER.replace("#", str(layer)).replace("h+", f"h{layer + 1}")
        for name, shape in SHAPES.items():
            weights[f"{name}{layer}"] = normal(*shape, seed=layer) / (4 * shape[0] ** 0.5)
        if layer in heavy_layers:
            weights[f"up{layer}"][:, 5] *= 4 + layer
    text = f"""g (int64[N] ids) => (float[N, 640] y, float[N, {WIDTH}] h0) {{
        {body} [head] y = MatMul(h{layers}, head) }}"""
    return parse(text, **weights)


def bits_of(rlx, model, *flags):
    """By the names of the products, with the average of what a weight takes."""
    ir = rlx.print_ir(model, "--weights", "int4", *flags)
    rows = re.findall(r"blocked_constant<bits=(\d).*\[(\d+), (\d+)\]  # (\S+)", ir)
    sizes = {name: int(depth) * int(columns) for _, depth, columns, name in rows}
    bits = {name: int(count) for count, _, _, name in rows if name.startswith((*SHAPES, "head"))}
    bits.setdefault("head", int(rows[0][0]))
    sizes["head"] = 640 * WIDTH
    taken = {4: 5, 5: 5.5, 6: 6.5, 8: 8.25}
    total = sum(taken[count] * sizes[name] for name, count in bits.items())
    return bits, total / sum(sizes[name] for name in bits)


def named(kind, layers, bits):
    return {f"{kind}{layer}": bits for layer in layers}


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_sensitive_matrices_get_more_bits(rlx, flags):
    bits, average = bits_of(rlx, transformer(4, heavy_layers=[2]), *flags)
    finer = {name: count for name, count in bits.items() if count != 4}
    assert finer == named("query", range(4), 5) | {"head": 5, "down2": 8}
    assert average < 5.5


def test_a_deep_and_narrow_model_starts_from_5_bits(rlx):
    bits, average = bits_of(rlx, transformer(8, heavy_layers=[2]))
    sensitive = named("query", range(8), 6) | {"head": 6, "down7": 6, "down2": 8}
    assert bits.items() >= sensitive.items()
    assert (bits["up0"], bits["up5"]) == (6, 5)
    assert 6 < average < 6.1


def test_the_heaviest_neurons_come_first(rlx):
    bits, average = bits_of(rlx, transformer(8, heavy_layers=range(8)))
    assert [layer for layer in range(8) if bits[f"down{layer}"] == 8] == [5, 6, 7]
    assert average < 6.1


def test_a_device_gets_only_4_and_8_bits(rlx):
    bits, average = bits_of(rlx, transformer(8), "--target", "cuda")
    assert set(bits.values()) == {4, 8} and bits["head"] == 8
    assert average < 6.1


@pytest.mark.parametrize(("layers", "error"), [(4, 0.042), (8, 0.021)])
def test_more_bits_give_smaller_errors(rlx, layers, error):
    model = transformer(layers)
    outputs = rlx.compile(model, "--weights", "int4").run(INPUTS)
    expected = onnx_runtime(model, INPUTS)
    assert np.std(outputs["h0"] - expected["h0"]) < error
    assert np.std(outputs["y"] - expected["y"]) < 2 * error * np.std(expected["y"])
