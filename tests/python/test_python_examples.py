"""docs/python.md, and the Ray example on a cluster of one machine."""

import re
import shutil
import tempfile

import numpy as np
import onnx
from python_harness import run_script
from tiny_decoders import decoder, greedy

import rlxc
from harness import ROOT

DIGITS = ROOT / "models" / "digits"


def test_the_manual(tmp_path):
    shutil.copy(DIGITS / "model.onnx", tmp_path)
    onnx.save(decoder(), tmp_path / "decoder.onnx")
    shutil.copytree(ROOT / "examples" / "host_calls", tmp_path, dirs_exist_ok=True)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    printed = run_script("\n".join(blocks), folder=tmp_path)
    assert list(map(int, printed.split())) == greedy(decoder(), [5, 17, 3], 8)


def test_the_page_on_onnx_runtime(tmp_path):
    shutil.copy(DIGITS / "model.onnx", tmp_path)
    page = (ROOT / "docs" / "onnx-runtime.md").read_text()
    code = "\n".join(
        [*re.findall(r"```python\n(.*?)```", page, re.S), "print(session.get_providers())"]
    )
    assert "RlxExecutionProvider" in run_script(code, folder=tmp_path)


def test_ray_data(tmp_path, monkeypatch):
    model = rlxc.compile(DIGITS / "model.onnx", tmp_path / "model.plan")
    images = np.random.default_rng(0).random((50, 1, 8, 8), np.float32)
    np.savez(tmp_path / "inputs.npz", images=images)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Without this file Ray asks the clouds' metadata services where it runs, even with that off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    # Keeps every socket of the cluster on the loopback address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    code = """
        import ray, runpy, sys
        ray.init(
            "local",
            num_cpus=3,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=100_000_000,
            _node_ip_address="127.0.0.1",
            _temp_dir=sys.argv[1],
        )
        sys.argv = sys.argv[2:]
        runpy.run_path(sys.argv[0], run_name="__main__")
    """
    arguments = ["model.plan", "inputs.npz", "outputs.npz", "--batch-size", 8]
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run_script(code, scratch, ROOT / "examples" / "ray_batch.py", *arguments, folder=tmp_path)
    expected = model.run({"images": images})["probabilities"]
    outputs = np.load(tmp_path / "outputs.npz")
    np.testing.assert_allclose(outputs["probabilities"], expected, 1e-4, 1e-6)
