"""--skip-pass, --print-ir-after, and the notice for a flag that has no effect."""

import pytest

MODEL = "g (float[4] x) => (float[4] y) { s = Sigmoid(x) y = Mul(x, s) }"


def rlxc(rlx, *flags, status=0):
    return rlx.call("rlxc", rlx.save(MODEL), "-o", "model.plan", *flags, status=status)


@pytest.mark.parametrize("name", ["recognize functions", "recognize-functions"])
def test_a_pass_is_skipped(rlx, name):
    assert "silu" in rlx.print_ir(MODEL)
    assert "silu" not in rlx.print_ir(MODEL, "--skip-pass", name)


def test_the_ir_is_printed_alone_and_in_order(rlx):
    result = rlxc(rlx, "--print-ir-after", "recognize_functions", "--print-ir-after", "import")
    first, second = result.stdout.split("# after recognize functions\n")
    assert first.startswith("# after import\n")
    assert "sigmoid" in first
    assert "silu" in second
    assert "compiled in" in result.stderr


@pytest.mark.parametrize("flag", ["--skip-pass", "--print-ir-after"])
def test_an_unknown_pass_is_refused_with_the_list(rlx, flag):
    message = rlxc(rlx, flag, "fuse", status=2).stderr
    assert 'no pass is named "fuse"' in message
    assert "fuse elementwise" in message


def test_a_required_pass_is_not_skipped(rlx):
    assert "no plan can be made" in rlxc(rlx, "--skip-pass", "split reductions", status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--cuda-arch", "sm_90"],
        ["--scan-on", "host"],
        ["--skip-pass", "fix loop shapes"],
        ["--unroll", "4", "-O0"],
        ["--no-winograd", "-O0"],
        ["--kernels", "onednn", "--target", "cuda"],
        ["--no-winograd", "--target", "cuda"],
    ],
    ids=" ".join,
)
def test_a_flag_without_effect_gets_a_notice(rlx, flags):
    message = rlxc(rlx, *flags, status=None).stderr
    assert any(flags[0] in line and "has no effect" in line for line in message.splitlines())


def test_flags_with_effect_get_none(rlx):
    assert rlxc(rlx, "--no-winograd", "--unroll", "4", "--skip-pass", "unroll loops").stderr == ""
