import numpy as np
import onnx
import pytest

from harness import Programs, normal, parse

CHAIN = """g (float[N, 64] x) => (float[N, 64] y) {
  [first] a = Relu(x)
  [product] b = MatMul(a, w)
  [last] y = Tanh(b)
}"""


@pytest.fixture
def rlx(tmp_path):
    return Programs(tmp_path)


def verify(rlx, model, *flags, status=0):
    result = rlx.call("rlxc-verify", rlx.save(model), *flags, status=status)
    return result.stdout + result.stderr


def chain():
    return parse(CHAIN, w=normal(64, 64))


def test_a_right_model_matches_on_generated_inputs(rlx):
    report = verify(rlx, chain(), "--dim", "N=5", "--all")
    assert 'input "x": float32 [5, 64], generated' in report
    assert "match those of ONNX Runtime, as do all 3 tensors" in report


def test_the_first_node_that_parts_is_named_with_its_error(rlx):
    report = verify(rlx, chain(), "--weights", "int4", status=1)
    assert 'the first node whose values part is node "product" (MatMul)' in report
    assert 'its output "b": error ' in report
    assert 'its input "a": equal' in report
    verify(rlx, chain(), "--weights", "int4", "--tolerance", "10")


def test_a_random_node_is_explained_and_sequences_are_passed_over(rlx):
    model = """g (float[4] x) => (float[4] y) <int64 zero = {0}> {
      list = SequenceConstruct(x, x)
      a = SequenceAt(list, zero)
      [noise] r = RandomUniformLike(a)
      y = Add(a, r)
    }"""
    report = verify(rlx, model, status=1)
    assert 'node "noise" (RandomUniformLike)' in report
    assert "draws random numbers" in report


def test_a_difference_that_the_outputs_hide_needs_all(rlx):
    model = """g (float[4] x) => (bool[4] y) <float two = {2}> {
      r = RandomUniformLike(x)
      y = Less(r, two)
    }"""
    verify(rlx, model)
    assert "(RandomUniformLike)" in verify(rlx, model, "--all", status=1)


def test_given_inputs_and_external_data(rlx):
    path = rlx.folder / "outside.onnx"
    onnx.save(chain(), path, save_as_external_data=True, location="outside.data", size_threshold=0)
    np.savez(rlx.folder / "all.npz", x=normal(2, 64))
    np.save(rlx.folder / "x.npy", normal(7, 64, dtype=np.float64))
    assert "[2, 64], given" in verify(rlx, path, "-i", "all.npz")
    assert "[7, 64], given" in verify(rlx, path, "-i", "x=x.npy")


def test_generated_inputs_are_ones_that_the_model_takes(rlx):
    model = "g (float[1] table, int64[8] i) => (float[8] y) { y = Gather(table, i) }"
    assert "match" in verify(rlx, model)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-i", "absent.npz"], 1, "absent.npz"),
        (["-i", "1.onnx"], 1, "not a whole .npy or .npz"),
        (["--dim", "M=3"], 1, 'no input has a dimension "M"'),
        (["--dim", "N"], 2, "NAME=N"),
        (["--tolerance", "-1"], 2, "0 or more"),
    ],
)
def test_bad_input_is_named(rlx, flags, status, message):
    assert message in verify(rlx, chain(), *flags, status=status)


def test_a_model_that_onnx_runtime_lacks_is_an_error(rlx):
    model = "g (float[2, 5] x) => (int64[2] y) { y = ai.rlx.Sample(x) }"
    assert "ONNX Runtime can't load it" in verify(rlx, model, status=1)


APPLICATION = """
import numpy as np, onnxruntime, sys
session = onnxruntime.InferenceSession(sys.argv[1])
for rows in [1] * 20 + [2]:
    session.run(None, {"x": np.random.default_rng(rows).random((rows, 64), np.float32)})
"""


def test_an_applications_runs_are_recorded_and_compared(rlx):
    (rlx.folder / "app.py").write_text(APPLICATION)
    path = rlx.folder / "chain.onnx"
    onnx.save(chain(), path, save_as_external_data=True, location="weights", size_threshold=0)
    report = rlx.call("rlxc-verify", "--record", "feeds", "--", "app.py", path).stdout
    # The first 8 of one shape and the 16th, and the one of the other.
    assert "10 runs match" in report
    assert (rlx.folder / "feeds").stat().st_mode & 0o077 == 0
    path.unlink()
    report = rlx.call("rlxc-verify", "feeds", "--weights", "int4", status=1).stdout
    assert "10 of 10 runs part" in report
    command = report.rpartition("to find the node: ")[2].split()
    assert 'node "product"' in rlx.call(*command, "--weights", "int4", status=1).stdout


def test_a_folder_without_runs_is_no_success(rlx):
    assert "no recorded run" in rlx.call("rlxc-verify", ".", status=1).stderr
    assert "needs a command" in rlx.call("rlxc-verify", "--record", "feeds", status=2).stderr
