"""Which files a compilation rests on, replaces and leaves behind."""

import os
import pickle
import tempfile

import numpy as np
import onnx
import pytest
from python_harness import NEGATE, saved, weighted

import rlxc
from harness import normal, parse
from rlxc import _compile, _sources

EXTERNAL = 'g () => (y) <float[1] w = ["location": "data"]> { y = Neg(w) }'


@pytest.mark.parametrize("name", ["m.onnxtext", "m.onnx", "m"])
def test_the_key_has_the_data_that_was_read_whatever_the_models_name(tmp_path, name):
    path = saved(EXTERNAL, tmp_path, name)
    plans = []
    for value in 1, 2, 1:
        np.float32([value]).tofile(tmp_path / "data")
        model = rlxc.compile(path)
        assert model.run()["y"] == -value
        plans.append(model.path.stat().st_ino)
    assert plans[0] == plans[2]


def test_data_that_changes_meanwhile_is_not_cached(tmp_path, monkeypatch):
    path, original = saved(EXTERNAL, tmp_path), _compile._run_compiler
    np.float32([1]).tofile(tmp_path / "data")

    def then_change(*arguments):
        manifest = original(*arguments)
        np.float32([2]).tofile(tmp_path / "data")
        return manifest

    with monkeypatch.context() as patch:
        patch.setattr(_compile, "_run_compiler", then_change)
        assert rlxc.compile(path, cache=tmp_path / "cache").run()["y"] == -1
    assert rlxc.compile(path, cache=tmp_path / "cache").run()["y"] == -2


def test_the_cache_does_not_excuse_a_link_out_of_the_folder(tmp_path):
    (folder := tmp_path / "m").mkdir()
    np.float32([1]).tofile(folder / "data")
    rlxc.compile(path := saved(EXTERNAL, folder))
    (folder / "data").symlink_to((folder / "data").rename(tmp_path / "secret"))
    with pytest.raises(rlxc.CompileError, match="outside the model's folder"):
        rlxc.compile(path)


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("name", ["m.onnx", "w", "v", "k.npy", "j.npy"])
def test_no_file_of_the_model_is_replaced(tmp_path, monkeypatch, name, cache):
    monkeypatch.chdir(tmp_path)
    text = "g (float[2] k, float[2] j) => (y, z) { y = Sum(k, j, w)  z = Neg(v) }"
    separate = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(
        parse(text, w=normal(2), v=normal(2)), "m.onnx", save_as_external_data=True, **separate
    )
    for constant in "k.npy", "j.npy":
        np.save(constant, normal(2))
    options = {"constants": {"k": "k.npy"}, "outputs": ["y"], "cache": cache}
    options["flags"] = ["--const", "j=j.npy"] if name == "j.npy" else []
    os.symlink(name, "symbolic")
    os.link(name, "hard")
    before = (tmp_path / name).read_bytes()
    model = rlxc.compile("m.onnx", "m.plan", **options)
    for output in name, "symbolic", "hard":
        with pytest.raises(rlxc.InputError, match="would overwrite the input"):
            rlxc.compile("m.onnx", output, **options)
    monkeypatch.chdir("/")
    for copy in model, rlxc.load(model), pickle.loads(pickle.dumps(model)):
        with pytest.raises(rlxc.InputError, match="would overwrite the input"):
            copy.save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_what_was_in_memory_stays_off_the_disk(tmp_path, monkeypatch):
    path, proto = saved(NEGATE, tmp_path), weighted(16)
    (folder := tmp_path / "written").mkdir()
    monkeypatch.setenv("RLX_PLAN_CACHE", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    # A file that came and went would change this.
    os.utime(folder, (1, 1))
    descriptors = len(os.listdir("/proc/self/fd"))
    assert rlxc.compile(proto.SerializeToString()).path is None
    assert rlxc.InferenceSession(proto.SerializeToString()).model.path is None
    assert rlxc.compile(path, constants={"x": np.float32([7])}).run()["y"] == -7
    monkeypatch.setattr(_sources, "_MOST_PROTOBUF_BYTES", 1000)
    assert rlxc.compile(proto).path is None
    assert folder.stat().st_mtime == 1
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert rlxc.compile(proto, cache=True).path.parent == folder
