"""Plans that earlier versions made must keep giving their outputs. Never remake one to pass."""

import shutil
import struct

import plan_schema
import pytest
from cuda_harness import require_gpu
from instruction_sets import INSTRUCTION_SETS
from making import add_plans, all_recipes
from promises import is_released
from stored_plans import FOLDERS, PLANS, run, settings
from test_device_loops import pretend

from harness import BIN, Plan, assert_outputs, load_arrays

EACH_PLAN = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
STATEFUL = PLANS / "saved_state"


@EACH_PLAN
def test_it_loads_and_is_intact(rlx, folder):
    rlx.call("rlx-inspect", folder / "model.plan", "--verify", "--html", "page.html")


@EACH_PLAN
@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_it_gives_its_outputs(rlx, folder, isa, monkeypatch):
    needs, tolerance = settings(folder)["needs"], settings(folder)["tolerance"]
    if needs == "cuda":
        require_gpu()
    if needs == "onednn" and not (BIN.parent / "lib" / "librlx_onednn.so").exists():
        pytest.skip("oneDNN is off in this build")
    expected = load_arrays(folder / "expected.npz")
    monkeypatch.setenv("RLX_ISA", isa)
    outputs = run(rlx, folder, "--threads", {"baseline": 1, "avx2": 2, "avx512": 3}[isa])
    assert_outputs(outputs, expected, tolerance, tolerance)


@pytest.mark.parametrize(
    "name",
    ["generated_kernels", "growing_attention", "weights_f16", "weights_int8", "weights_int4"],
)
def test_a_cuda_schedule_gives_its_outputs_on_the_pretended_device(rlx, name):
    """That runs the CPU's thunks, so it can't take a launch or weights laid out for a library."""
    folder = PLANS / f"cuda_{name}"
    (result,) = pretend(Plan(rlx, folder / "model.plan"), load_arrays(folder / "inputs.npz"))
    tolerance = settings(folder)["tolerance"]
    assert_outputs(result.outputs, load_arrays(folder / "expected.npz"), tolerance, tolerance)


@pytest.mark.skipif(not shutil.which("flatc"), reason="flatc is in the build environment only")
def test_they_use_every_thunk_kind_field_and_enumerator(tmp_path):
    # Making the plans that aren't stored yet also checks their outputs.
    add_plans(tmp_path, known=[folder.name for folder in FOLDERS])
    plans = [*PLANS.glob("*/model.plan"), *tmp_path.glob("*/model.plan")]
    used = plan_schema.features_used(plans, tmp_path)
    assert {"ThunkKind.Copy", "WeightLayout.Winograd4", "Function.Gelu"} <= plan_schema.features()
    assert plan_schema.features() - used == set(), "add a recipe"


def test_each_has_its_recipe():
    stored = {folder.name for folder in FOLDERS}
    assert stored <= set(all_recipes())
    if is_released(plan_schema.format_version()):
        assert stored == set(all_recipes()), "run add.py --release"


def test_adding_plans_leaves_those_that_exist(tmp_path):
    for name in all_recipes():
        (tmp_path / name).mkdir()
    (tmp_path / "trees").rmdir()
    add_plans(tmp_path)
    assert {file.parent.name for file in tmp_path.glob("*/*")} == {"trees"}


@pytest.mark.parametrize("name", ["weights_f32", "winograd_4x4"])
def test_the_weights_of_format_1_are_verified(rlx, name):
    content = bytearray((PLANS / name / "model.plan").read_bytes())
    content[-100] ^= 1
    path = rlx.new_path(".plan")
    path.write_bytes(content)
    assert "damaged" in Plan(rlx, path).run_error(PLANS / name / "inputs.npz")


def later_forms(content, version):
    """A later version may change all that follows its number: the checksums, or the layout."""
    start = content[:8] + version
    rest = content[len(start) :]
    return [start + rest, start + rest[::-1], start + bytes(3 * len(rest)), start]


def test_a_later_plan_is_refused_with_both_versions(rlx):
    version = plan_schema.format_version()
    path = rlx.new_path(".plan")
    for content in later_forms(
        (STATEFUL / "model.plan").read_bytes(), struct.pack("<I", version + 1)
    ):
        path.write_bytes(content)
        for program in ("rlx-run", "rlx-bench", "rlx-inspect"):
            message = rlx.call(program, path, status=1).stderr
            assert f"format version {version + 1}, but" in message
            assert f"reads up to version {version}" in message


def state_error(rlx, content):
    path = rlx.new_path(".state")
    path.write_bytes(content)
    flags = ["-i", STATEFUL / "inputs.npz", "--load-state", path]
    return rlx.call("rlx-run", STATEFUL / "model.plan", *flags, status=1).stderr


def test_later_state_is_refused_with_both_versions(rlx):
    fresh = rlx.new_path(".state")
    run(rlx, STATEFUL, "--save-state", fresh)
    (version,) = struct.unpack_from("<Q", fresh.read_bytes(), 8)
    for content in later_forms(fresh.read_bytes(), struct.pack("<Q", version + 1)):
        message = state_error(rlx, content)
        assert f"version {version + 1}, but this runtime reads up to version {version}" in message


def test_state_with_any_word_changed_or_cut_is_refused(rlx):
    saved = (STATEFUL / "saved.state").read_bytes()
    for position in range(16, len(saved), 8):
        changed = bytearray(saved)
        changed[position] ^= 1
        assert "damaged" in state_error(rlx, changed)
        assert "truncated" in state_error(rlx, saved[:position])
