"""Sources, options and errors of `compile` and `load`, and the cache."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from python_harness import NEGATE, compiled, run_script, saved, weighted

import rlxc
from harness import Programs, normal, parse
from rlxc import _cache, _compile, _options, _sources


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """A list that grows each time the compiler starts, and an empty cache."""
    monkeypatch.setenv("RLX_PLAN_CACHE", str(tmp_path / "cache"))
    calls = []
    original = _compile._run_compiler
    monkeypatch.setattr(
        _compile, "_run_compiler", lambda *arguments: calls.append(1) or original(*arguments)
    )
    return calls


def test_every_source_and_every_way_to_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = parse(NEGATE)
    onnx.helper.set_model_props(proto, {"author": "é"})
    onnx.save(proto, "-m.onnx")
    for source in "-m.onnx", tmp_path / "-m.onnx", proto, proto.SerializeToString():
        model = rlxc.compile(source, "a.plan")
        model.save(tmp_path / "b.plan")
        assert model.path == tmp_path / "a.plan"
        for plan in model, "a.plan", tmp_path / "b.plan", bytes(model):
            assert rlxc.load(plan).run({"x": [1]})["y"] == -1
        assert (model.metadata, model.target) == ({"author": "é"}, "cpu")
    Programs(tmp_path).call("rlx-inspect", "b.plan", "--verify")


def test_options_give_the_plan_of_their_flags(tmp_path):
    text = """g (float[a, b] x, float[c] k, float[1] f) => (z) <float[1] w = {2}> {
      y = Mul(x, w) t = Add(k, f) z = Add(y, t) }"""
    path = saved(text, tmp_path)
    np.save(tmp_path / "f.npy", np.float32([3]))
    model = rlxc.compile(
        path,
        dims={"a": (1, 8), "b": 4},
        shapes={"k": ["max_x"]},
        constants={"f": np.float32([3])},
        outputs=["y", "z"],
        keep_inputs=["w"],
        optimize=False,
        winograd=False,
        unroll=3,
        flags=["--kernels", "native"],
    )
    flags = "--dim a=1..8 --dim b=4 --shape k=[max_x] --const f=f.npy --output y --output z"
    flags += " --keep-input w -O0 --no-winograd --unroll 3"
    assert bytes(model) == Programs(tmp_path).compile(path, *flags.split()).path.read_bytes()
    assert model.inputs[0] == rlxc.TensorInfo("x", np.float32, ("a", 4), ((1, 8), (4, 4)), False)
    assert [tensor.optional for tensor in model.inputs] == [False, False, True]


def test_every_flag_has_an_option(tmp_path):
    flags = set(re.findall(r"^ +(--[\w-]+)", Programs(tmp_path).call("rlxc", "-h").stdout, re.M))
    tables = [*_options.MAPPINGS.values(), *_options.SWITCHES.values()]
    known = {*_options.VALUES.values(), *_options.LISTS.values(), *(row[0] for row in tables)}
    reports = {"--help", "--version", "--list-operators", "--manifest", "--check", "--json"}
    for_developers = {"--native-everywhere", "--print-nest", "--print-llvm"}
    assert flags - known - reports - for_developers == {
        "--const",
        "--cuda-arch",
    }


def test_reports_are_printed_each_time(capsys):
    for _ in range(2):
        compiled(NEGATE, print_ir=True, timings=True)
        printed = capsys.readouterr().out
        assert "neg" in printed.lower() and "Timings" in printed


def test_errors(tmp_path):
    path = saved(NEGATE, tmp_path)
    (tmp_path / "empty").touch()
    cases = [
        (
            rlxc.CompileError,
            "^the model needs",
            lambda: compiled("g (float x) => (y) { y = Nope(x) }"),
        ),
        (rlxc.CompileError, "int3", lambda: rlxc.compile(path, weights="int3")),
        (rlxc.CompileError, "empty", lambda: rlxc.compile(b"")),
        (rlxc.CompileError, "no.npy", lambda: rlxc.compile(path, constants={"x": "no.npy"})),
        (FileNotFoundError, "no.onnx", lambda: rlxc.compile("no.onnx")),
        (FileNotFoundError, "no/a.plan", lambda: rlxc.compile(path, tmp_path / "no" / "a.plan")),
        (rlxc.InputError, "overwrite the input", lambda: rlxc.compile(path, path)),
        (TypeError, 'did you mean "dims"', lambda: rlxc.compile(path, dim={})),
        (TypeError, "not int", lambda: rlxc.compile(3)),
        (rlxc.InputError, "threads is -1", lambda: rlxc.compile(path, threads=-1)),
        (IsADirectoryError, "", lambda: rlxc.load(tmp_path)),
        (rlxc.Error, "empty: the file is empty", lambda: rlxc.load(tmp_path / "empty")),
        (rlxc.Error, "model.onnxtxt: .*not a", lambda: rlxc.load(path)),
        (rlxc.Error, "truncated", lambda: rlxc.load(bytes(compiled(NEGATE))[:200])),
    ]
    for error, message, call in cases:
        with pytest.raises(error, match=message or None):
            call()


def test_a_notice_is_a_warning_from_the_cache_too(compilations):
    for _ in range(2):
        with pytest.warns(rlxc.CompileWarning, match="no gradient reaches it"):
            compiled("g (float[2] x) => (y) { y = Floor(x) }", grad="y", wrt=["x"], cache=True)
    assert len(compilations) == 1


def test_a_proto_too_large_for_protobuf_is_left_unchanged(monkeypatch):
    proto, x = weighted(16), {"x": normal(1, 16)}
    before, expected = proto.SerializeToString(), rlxc.compile(proto).run(x)["y"]
    monkeypatch.setattr(_sources, "_MOST_PROTOBUF_BYTES", 1000)
    np.testing.assert_array_equal(rlxc.compile(proto).run(x)["y"], expected)
    assert proto.SerializeToString() == before


def test_external_data_is_part_of_the_key(tmp_path, compilations):
    path, x = tmp_path / "model.onnx", {"x": normal(1, 16)}
    answers = []
    for value in 1, 1, 2:
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(weighted(16, value), path, save_as_external_data=True, location="data")
        answers.append(rlxc.compile(path).run(x)["y"])
    np.testing.assert_array_equal(answers[2], 2 * answers[0])
    assert len(compilations) == 2
    with pytest.raises(rlxc.CompileError, match="give its path"):
        rlxc.compile(onnx.load(path, load_external_data=False))


def test_options_constants_and_the_compiler_are_part_of_the_key(
    tmp_path, compilations, monkeypatch
):
    path = saved(NEGATE, tmp_path)
    for value in 1, 2, 1:
        np.save(tmp_path / "x.npy", np.float32([value]))
        assert rlxc.compile(path, constants={"x": tmp_path / "x.npy"}).run()["y"] == -value
    assert len(compilations) == 2
    for options in {}, {"threads": 1}, {"optimize": True}, {"dims": {"N": 3}}:
        rlxc.compile(path, **options)
    assert len(compilations) == 4
    other = tmp_path / "rlxc"
    other.write_text(f'#!/bin/sh\nexec "{_compile._COMPILER}" "$@"\n')
    other.chmod(0o755)
    monkeypatch.setattr(_compile, "_COMPILER", other)
    rlxc.compile(path)
    assert len(compilations) == 5


def test_the_cache_can_be_turned_off_or_moved(tmp_path, compilations, monkeypatch):
    assert compiled(NEGATE, cache=False).path is None
    monkeypatch.setenv("RLX_PLAN_CACHE", "off")
    assert compiled(NEGATE, cache=True).run({"x": [1]})["y"] == -1
    assert list(tmp_path.iterdir()) == []
    assert compiled(NEGATE, cache=tmp_path / "mine").path.parent == tmp_path / "mine"
    monkeypatch.delenv("RLX_PLAN_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert compiled(NEGATE, cache=True).path.parent == tmp_path / "rlxc" / "plans"


def test_a_damaged_entry_is_compiled_again(compilations):
    model = rlxc.compile(weighted(16), cache=True)
    whole, path = bytes(model), model.path
    flipped = whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:]
    for damaged in b"", whole[:500], flipped:
        path.unlink()
        path.write_bytes(damaged)
        assert bytes(rlxc.compile(weighted(16), cache=True)) == path.read_bytes() == whole
    path.with_suffix(".json").write_text("[")
    assert bytes(rlxc.compile(weighted(16), cache=True)) == whole
    assert len(compilations) == 5


def test_a_folder_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    model = compiled(NEGATE, cache=tmp_path / "file" / "cache")
    assert model.path is None and model.run({"x": [1]})["y"] == -1


def test_the_least_recently_used_plans_make_room(tmp_path, monkeypatch):
    (tmp_path / "mine.plan").touch()
    old, used = (compiled(NEGATE, cache=tmp_path, dims={"N": size}) for size in (1, 2))
    os.utime(used.path.with_suffix(".json"), (0, 0))
    os.utime(old.path.with_suffix(".json"), (1, 1))
    compiled(NEGATE, cache=tmp_path, dims={"N": 2})
    monkeypatch.setattr(_cache, "_MOST_BYTES", 2 * len(bytes(old)))
    new = compiled(NEGATE, cache=tmp_path, dims={"N": 3})
    assert set(tmp_path.glob("*.plan")) == {used.path, new.path, tmp_path / "mine.plan"}
    assert old.run({"x": [1]})["y"] == -1


def test_a_model_that_changes_meanwhile_is_not_cached(tmp_path, monkeypatch):
    path = saved(NEGATE, tmp_path)
    other = saved(NEGATE.replace("Neg", "Abs"), tmp_path, "other.onnxtxt")
    original = _compile._run_compiler
    with monkeypatch.context() as patch:
        patch.setattr(
            _compile, "_run_compiler", lambda *given: shutil.copy(other, path) and original(*given)
        )
        assert rlxc.compile(path, cache=tmp_path / "cache").run({"x": [1]})["y"] == 1
    assert (
        rlxc.compile(saved(NEGATE, tmp_path), cache=tmp_path / "cache").run({"x": [1]})["y"] == -1
    )


def test_processes_share_one_entry(tmp_path):
    onnx.save(weighted(512), tmp_path / "model.onnx")
    code = "import rlxc; print(rlxc.compile('model.onnx', cache='cache').path.stat().st_ino)"
    with ThreadPoolExecutor(4) as pool:
        files = set(pool.map(lambda _: run_script(code, folder=tmp_path), range(4)))
    assert len(files) == 1
    assert sorted(path.suffix for path in (tmp_path / "cache").iterdir()) == [
        ".json",
        ".plan",
        ".reads",
    ]


def test_a_package_without_its_extension_says_what_to_run(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "bin", "lib")
    shutil.copytree(rlxc.__path__[0], tmp_path / "rlxc", ignore=unbuilt)
    code = """
        try:
            import rlxc
        except ImportError as error:
            print(error)
    """
    assert "tools/dev build rlx_python" in run_script(code, folder=tmp_path)
