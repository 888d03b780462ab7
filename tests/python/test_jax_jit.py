"""rlxc.jit, rlxc.compile of what JAX makes, and docs/jax.md."""

import collections
import concurrent.futures
import pickle
import re
import runpy
import shlex
import subprocess

import numpy as np
import pytest
from jax_harness import assert_same, by_jax, check, jax
from native import build, example_file
from python_harness import run_script

import rlxc
from harness import ROOT, Programs, normal

jnp = jax.numpy
X, W = normal(2, 3), normal(3, 3)
Z = (normal(2, 3) + 1j * normal(2, 3, seed=1)).astype(np.complex64)
Pair = collections.namedtuple("Pair", "first second")


def layer(params, x, unused, *, scale=1.0):
    return {"y": jnp.tanh(x @ params["w"] @ W) * scale, "pair": Pair(x, None)}


def counting(function):
    """The function, and a list that grows each time it is traced."""
    traces = []
    return lambda *args: (traces.append(0), function(*args))[1], traces


def test_pytrees_keywords_and_unused_arguments():
    arguments = {"w": W}, jnp.asarray(X), [W, 3]
    actual = rlxc.jit(layer)(*arguments, scale=2)
    assert_same(actual, jax.jit(layer)(*arguments, scale=2))
    assert type(actual["y"]) is np.ndarray


@pytest.mark.parametrize("x64", [False, True])
def test_types_follow_jax(x64):
    def scaled(*values):
        return [(value, value * np.float16(2)) for value in values]

    with jax.enable_x64(x64):
        check(scaled, 1, 2.5, True, 1j, np.float64(3), np.arange(3), np.ones((2, 2)).T[::-1], Z)


def test_a_signature_is_compiled_once():
    function, traces = counting(jnp.negative)
    negate = rlxc.jit(function)
    assert negate.compile(X) is negate.compile(X.astype(np.float64))
    assert [negate(number) for number in (1, 2, 3.5)] == [-1, -2, -3.5]
    assert len(traces) == 3
    with jax.enable_x64():
        assert negate(3.5).dtype == np.float64
    with pytest.raises(OverflowError):
        negate(2**40)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr("rlxc._jax.jitted._MOST_PLANS", 2)
    negate = rlxc.jit(jnp.negative)
    first, second = negate.compile(np.ones(1)), negate.compile(np.ones(2))
    negate(np.ones(1))
    negate(np.ones(3))
    assert negate.compile(np.ones(1)) is first
    assert negate.compile(np.ones(2)) is not second


@pytest.mark.parametrize("naming", [{"static_argnums": 1}, {"static_argnames": "count"}])
def test_static_arguments(naming):
    @rlxc.jit(**naming)
    def filled(x, count=1):
        return jnp.full(int(count), x * count)

    assert filled(3).tolist() == [3]
    assert filled(3, 2).tolist() == filled(count=2, x=3).tolist() == [6, 6]
    assert filled(3, 2.0).dtype == np.float32
    with pytest.raises(ValueError, match="hashable"):
        filled(3, [2])


def test_methods_transformations_threads_and_pickles():
    class Scaler:
        factor = 3

        @rlxc.jit(static_argnums=0)
        def scale(self, x):
            return x * self.factor

    scale = Scaler().scale
    assert jax.grad(scale)(1.0) == 3
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scale, range(50))) == list(range(0, 150, 3))
    jitted = rlxc.jit(layer)
    for function in (jitted, jitted.compile({"w": W}, X, 0)):
        assert_same(pickle.loads(pickle.dumps(function))({"w": W}, X, 0), jitted({"w": W}, X, 0))


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
def test_keys_go_in_and_out(make):
    check(lambda key: (jax.random.split(key, 3), jax.random.bits(key, (2,))), make(7))


def test_the_gradient_of_an_integer():
    check(jax.grad(lambda pair: pair[0] * pair[1], allow_int=True), (2.0, 3))


def test_one_plan_for_every_size():
    function, traces = counting(lambda params, x: (x @ params["w"]).sum(0) / x.shape[0])
    mean = rlxc.jit(function, polymorphic_shapes=[None, "batch, ..."])
    for size in (1, 2, 9):
        x = normal(size, 3)
        np.testing.assert_allclose(mean({"w": W}, x), (x @ W).mean(0), 1e-4, 1e-6)
    assert len(traces) == 1
    add = rlxc.jit(jnp.add, polymorphic_shapes="n")
    with pytest.raises(rlxc.Error):
        add(np.ones(2), np.ones(3))


def test_a_saved_plan_needs_no_jax(tmp_path):
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), np.float32)
    rlxc.jit(layer).save(tmp_path / "layer.plan", {"w": W}, batch, 0, scale=1.0)
    code = """
        import sys
        sys.modules["jax"] = None
        import numpy as np, rlxc
        model = rlxc.load("layer.plan")
        print(*(info.name for info in model.inputs))
        inputs = {"params['w']": np.eye(3, dtype="f"), "x": np.ones((5, 3), "f"), "scale": 2}
        print(model.run(inputs)["result['y']"].shape[0])
        try:
            rlxc.jit(abs)
        except ImportError as error:
            print("pip install" in str(error))
    """
    printed = run_script(code, folder=tmp_path).split()
    assert printed == ["params['w']", "x", "unused", "scale", "5", "True"]


def test_a_foreign_call_is_a_custom_call():
    def doubled(x):
        return jax.ffi.ffi_call("double", jax.ShapeDtypeStruct(x.shape, x.dtype))(x) + 1

    actual = rlxc.jit(doubled, functions={"double": lambda x: 2 * x})(X)
    np.testing.assert_array_equal(actual, 2 * X + 1)


def test_what_jit_refuses():
    with pytest.raises(TypeError, match="static_argnums"):
        rlxc.jit(len)("text")
    with pytest.raises(TypeError, match="static_argnums"):
        rlxc.jit(abs, static_argnum=0)
    with pytest.raises(TypeError, match=r"rlxc\.compile"):
        rlxc.jit(abs, state={"result": "x"})
    with pytest.raises(TypeError, match="2 entries"):
        rlxc.jit(abs, polymorphic_shapes=["n", "n"])(X)

    def talkative(x):
        jax.debug.print("{}", x)
        return x

    with pytest.raises(rlxc.CompileError, match="calls back into Python"):
        rlxc.jit(talkative)(X)
    with pytest.raises(rlxc.CompileError, match="calls back into Python"):
        rlxc.compile(jax.jit(talkative).lower(X))


@pytest.mark.parametrize(
    "stage",
    [
        lambda function: function.lower,
        jax.export.export,
        lambda function: jax.export.export(function, platforms=["cuda", "cpu"]),
    ],
    ids=["lowered", "exported", "for two platforms"],
)
def test_compiling_a_staged_function(stage):
    arguments = {"w": W}, X, W
    model = rlxc.compile(stage(jax.jit(layer))(*arguments, scale=2.0))
    assert len(model.inputs) == 3
    assert_same(model(*arguments, scale=3.0), jax.jit(layer)(*arguments, scale=3.0))
    with pytest.raises(rlxc.InputError, match="the function takes"):
        model(*arguments)
    with pytest.raises(rlxc.InputError, match="int32"):
        model({"w": W.astype(np.int32)}, X, W, scale=3.0)


def test_text_and_bytecode(tmp_path):
    exported = jax.export.export(jax.jit(lambda x: x @ W))(X)
    text, bytecode = exported.mlir_module(), exported.mlir_module_serialized
    (tmp_path / "text.mlir").write_text(text)
    (tmp_path / "code.mlirbc").write_bytes(bytecode)
    for model in (text, text.encode(), bytecode, tmp_path / "text.mlir", tmp_path / "code.mlirbc"):
        np.testing.assert_allclose(rlxc.compile(model).run({"x": X})["result"], X @ W, 1e-5)
    with pytest.raises(rlxc.CompileError, match="damaged"):
        rlxc.compile(bytecode[:-20])
    with pytest.raises(rlxc.InputError, match="overwrite"):
        rlxc.compile(tmp_path / "code.mlirbc", tmp_path / "code.mlirbc")
    with pytest.raises(TypeError, match=r"rlxc\.jit"):
        rlxc.compile(jax.jit(abs))


def test_complex_numbers_in_files_and_state(tmp_path):
    rlx, model = Programs(tmp_path), tmp_path / "model.mlir"
    model.write_text(jax.export.export(jax.jit(lambda z, w: (z * w, z)))(Z, Z).mlir_module())
    plan = rlx.compile(model)
    described = plan.inspect()
    for tensor in described["inputs"] + described["outputs"]:
        assert (tensor["dtype"], tensor["shape"]) == ("complex64", [2, 3])
    outputs = plan.run({"z": Z.astype(">c8"), "w": np.asfortranarray(Z, np.complex128)})
    assert_same(outputs, {"result[0]": Z * Z, "result[1]": Z})
    assert plan.bench()["runs"] > 0
    assert "complex64" in plan.run_error({"z": Z, "w": X})
    assert "complex64" in rlx.compile_error(model, "--grad", "result[0]", "--wrt", "z")

    np.savez(tmp_path / "z.npz", z=np.full_like(Z, 1 - 2j))
    np.savez(tmp_path / "w.npz", w=Z)
    frozen = rlx.compile(model, "--const", "w.npz")
    assert "1-2j, 1-2j" in rlx.call("rlx-run", frozen.path, "-i", "z.npz").stdout
    turning = rlxc.compile(model, constants=tmp_path / "z.npz", state={"result[0]": "z"})
    seen = [turning.run({"w": [[1j] * 3] * 2})["result[1]"][1, 2] for _ in range(3)]
    assert seen == [1 - 2j, 2 + 1j, -1 + 2j]


def test_complex_numbers_in_cpp(tmp_path):
    with jax.enable_x64():
        rlxc.jit(lambda z: z * 1j).save(tmp_path / "turn.plan", np.zeros(2, complex))
    code = """
        #include <rlx/rlx.hpp>

        int main() {
          using Complex = std::complex<double>;
          rlx::Session session(rlx::Plan::load("turn.plan"));
          // Complex numbers need only the alignment of their parts.
          alignas(16) const struct { double gap; Complex z[2]; } given = {0, {{1, 2}, {3, 4}}};
          session.setInput("z", given.z, {2});
          session.run();
          const rlx::Output turned = session.output(0);
          return turned.size() == 2 && turned.as<Complex>()[1] == Complex(-4, 3) ? 0 : 1;
        }
    """
    assert subprocess.run([build(Programs(tmp_path), code, "cpp")], cwd=tmp_path).returncode == 0


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "jax.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    for command in re.findall(r"^    (rlxc step.*)", page, re.M):
        Programs(tmp_path).call(*shlex.split(command))
    inputs = {"x": np.eye(2, dtype=np.float32)}
    for name, losses in {"frozen.plan": [0.5, 0.5], "train.plan": [0.5, 0.405]}.items():
        model = rlxc.load(name)
        assert [model.run(inputs)["result[1]"] for _ in losses] == pytest.approx(losses)


def test_from_a_kalman_filter_to_a_c_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(ROOT / "examples" / "kalman" / "kalman.py"), run_name="__main__")
    program = build(Programs(tmp_path), example_file("kalman/track.c"), "c")
    seen = np.arange(50, dtype=np.float32)[:, None] * np.float32([0.3, -0.1]) + normal(50, 2) / 2
    lines = "".join(f"{x} {y}\n" for x, y in seen)
    printed = subprocess.run([program], input=lines, text=True, capture_output=True, check=True)
    states = np.loadtxt(printed.stdout.splitlines(), np.float32)
    assert_same(states, by_jax(script["track"], seen, 0.25))
