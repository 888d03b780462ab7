"""The names of a program's inputs and outputs, and the options that change them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from stablehlo_programs import assert_results, exported, written

from harness import cuda_architecture, normal


def recurrent(w, rows):
    def step(h, row):
        h = jnp.tanh(h @ w + row)
        return h, lax.reduce_precision(h, 8, 10)

    last, every = lax.scan(step, jnp.zeros(4), rows)
    return {"loss": (jax.nn.log_softmax(every)[:, 0] * every.cumsum(0)[:, 1]).sum(), "last": last}


def names(plan, side):
    return [entry["name"] for entry in plan.inspect()[side]]


@pytest.fixture
def model(rlx):
    return exported(rlx, recurrent, normal(4, 4), normal(20, 4))


def test_gradient(rlx, model):
    w, rows = normal(4, 4), normal(20, 4)
    plan = rlx.compile(model, "--grad", "result['loss']", "--wrt", "w", "--wrt", "rows")
    outputs = plan.run({"w": w, "rows": rows})
    expected = jax.grad(lambda *inputs: recurrent(*inputs)["loss"], (0, 1))(w, rows)
    assert_results([outputs["w.grad"], outputs["rows.grad"]], expected, 5e-3)


def test_constants_and_chosen_outputs(rlx, model):
    w, rows = normal(4, 4), normal(20, 4)
    np.save(rlx.folder / "w.npy", w)
    plan = rlx.compile(model, "--const", "w=w.npy", "--output", "result['last']")
    assert (names(plan, "inputs"), names(plan, "outputs")) == (["rows"], ["result['last']"])
    assert_results(plan.run({"rows": rows}).values(), [recurrent(w, rows)["last"]])


def test_stored_weights(rlx):
    w, x = normal(256, 256), normal(2, 256)
    model = exported(rlx, lambda x: x @ w, x)
    plan = rlx.compile(model, "--weights", "int8")
    assert plan.inspect()["weight_bytes"] < w.nbytes / 3
    np.testing.assert_allclose(plan.run({"x": x})["result"], x @ w, atol=0.5)


def test_state(rlx):
    model = exported(rlx, lambda total, x: (total + x, total * 2), normal(3), normal(3))
    plan = rlx.compile(model, "--state", "result[0]=total")
    assert (names(plan, "inputs"), names(plan, "outputs")) == (["x"], ["result[1]"])
    assert not plan.run({"x": normal(3)})["result[1]"].any()


def test_dimensions_have_the_names_that_jax_gave(rlx):
    model = exported(rlx, jnp.add, normal(2, 3), normal(2, 1), shapes=["batch, n", "batch, 1"])

    def shapes(*flags):
        return [entry["shape"] for entry in rlx.compile(model, *flags).inspect()["inputs"]]

    assert shapes() == [["batch", "n"], ["batch", 1]]
    assert shapes("--dim", "batch=4") == [[4, "n"], [4, 1]]
    assert shapes("--shape", "arg0=5x6", "--shape", "arg1=5x1") == [[5, 6], [5, 1]]
    assert "can't change an extent" in rlx.compile_error(model, "--shape", "arg1=5x2")
    assert "Expected value >= 1" in rlx.compile_error(model, "--dim", "n=0")


def test_names_that_are_missing_or_repeated(rlx):
    text = """func.func @main(%a: tensor<f32> loc("x"), %b: tensor<f32> loc("x"),
                              %c: tensor<f32> loc("c.py":1:2), %d: tensor<f32> loc("d"))
        -> (tensor<f32> {jax.result_info = ""}, tensor<f32> {jax.result_info = "y"}) {
      %sum = stablehlo.add %a, %d : tensor<f32>
      return %b, %c : tensor<f32>, tensor<f32>
    }"""
    model = written(rlx, text)
    plan = rlx.compile(model)
    assert names(plan, "inputs") == ["arg0", "arg1", "arg2", "d"]
    assert names(plan, "outputs") == ["result0", "y"]
    inputs = {name: np.float32(len(name)) for name in names(plan, "inputs")}
    assert rlx.compile(model, "--output", "%sum").run(inputs) == {"%sum": 5}
    assert 'its results: "result0", "y"' in rlx.compile_error(model, "--output", "z")
    assert "no input of that name" in rlx.compile_error(model, "--state", "y=x")


def test_a_custom_call_is_left_to_the_application(rlx):
    def doubled(x):
        call = jax.ffi.ffi_call("twice", jax.ShapeDtypeStruct(x.shape, x.dtype))
        return call(x, factor=np.int32(2))

    model = written(rlx, jax.jit(doubled).lower(normal(3)).as_text())
    assert "factor = 2 : i32" in rlx.print_ir(model)
    assert "twice" in rlx.compile(model).run_error({"arg0": normal(3)})


def test_check(rlx, model):
    assert "it compiles" in rlx.call("rlxc", model, "--check").stdout
    model.write_text(model.read_text().replace("stablehlo.tanh", "stablehlo.unknown"))
    report = json.loads(rlx.call("rlxc", model, "--check", "--json", status=1).stdout)
    assert "stablehlo.unknown" in report["error"]


def test_compiles_for_cuda(rlx, model):
    plan = rlx.compile(model, "--target", "cuda", "--cuda-arch", cuda_architecture())
    assert plan.inspect()["target"] == "cuda"
