"""The text: its forms, its errors and its limits."""

import os
import random
import re

import ml_dtypes
import numpy as np
import pytest
from stablehlo_programs import SAMPLES, assert_results, run_in_order, written

ROW = "tensor<4xf32>"


def main(body, parameters=f"%x: {ROW}", result=ROW):
    return f"func.func @main({parameters}) -> {result} {{\n{body}\n  return %y : {result}\n}}\n"


@pytest.mark.parametrize("windows", [False, True])
def test_rare_forms(rlx, windows):
    text = (SAMPLES / "syntax.mlir").read_text()
    plan = rlx.compile(written(rlx, "\ufeff" + text.replace("\n", "\r\n") if windows else text))
    signature = plan.inspect()
    assert [entry["name"] for entry in signature["inputs"]] == ["x", "n"]
    assert [entry["name"] for entry in signature["outputs"]][:2] == ["sum", "result1"]
    x = np.float32([100, 200, 300, 400])
    for branch, chosen in (0, 1), (1, 1001), (-1, 1001), (7, 1001):
        expected = [
            np.float32([111, 222, 333, 444]),
            np.bool_([1, 0, 1, 0, 0, 0, 0, 0, 0, 1]),
            np.array([-np.inf, -1.5], ml_dtypes.bfloat16),
            np.array([[-8, 7], [0, -1]], ml_dtypes.int4),
            np.complex64([1 - 2.5j] * 2),
            np.uint64([2**64 - 1, 16]),
            np.float32(chosen),
        ]
        assert_results(run_in_order(plan, x, np.int32(branch)), expected)


def test_the_kind_of_file_is_told_from_its_start(rlx):
    path = rlx.new_path(".txt")
    path.write_text(main(f"  %y = stablehlo.negate %x : {ROW}"))
    assert rlx.compile(path).run({"arg0": np.float32([1, 2, 3, 4])})["result0"][3] == -4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"  %y = stablehlo.add %x, %z : {ROW}", "line 2, column 26: stablehlo.add: %z is not"),
        (f"  %y = stablehlo.add %x : {ROW}", "line 2, column 8: stablehlo.add: it has 1 operands"),
        (f"  %y = stablehlo.add %x, %x ; {ROW}", "column 29: stablehlo.add: expected an operand"),
        (
            "  %y = stablehlo.abs %x : tensor<5xf32>\n  %x = stablehlo.abs %y : tensor<5xf32>",
            "second",
        ),
        (f"  %y = stablehlo.constant dense<[1.0, 2.0]> : {ROW}", "has 2 entries"),
        (f'  %y = stablehlo.constant dense<"0x0102"> : {ROW}', "can't be made of 2 bytes"),
        ("  %y = stablehlo.constant dense<256> : tensor<ui8>", "a number of type uint8"),
        (f"  %y = stablehlo.constant dense_resource<__elided__> : {ROW}", "not with them elided"),
        ("  %y = stablehlo.iota dim = 0 : tensor<4xf6E2M3FN>", "f6E2M3FN is not supported"),
        (f"  %y = stablehlo.iota dim = 0 : tensor<{'1x' * 13}f32>", "over the limit of 12"),
        (f"  %y = stablehlo.abs %x {{a = {'[' * 100_000}}} : {ROW}", "nests over 128 deep"),
        (f"  %y = call @main(%x) : ({ROW}) -> {ROW}", "recursion is not supported"),
        (f"  %y = call @lost(%x) : ({ROW}) -> {ROW}", "@lost is not defined"),
        (f"  %y = stablehlo.slice %x [1:4] : ({ROW}) -> {ROW}", "float32[3], but is declared as"),
        (f"  %y = stablehlo.slice %x [1:5] : ({ROW}) -> {ROW}", "1:5 doesn't fit"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_their_place(rlx, body, message):
    error = rlx.compile_error(written(rlx, main(body)))
    assert message in error
    assert re.search(r"\.mlir: line [23], column \d+: (stablehlo|func)\.\w+: ", error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"ML\xefR\x01StableHLO_v1.9.0\x00", "MLIR bytecode"),
        (b"\x10\x00\x00\x00ML\xefR", "exported.mlir_module()"),
        (b"<html>", "a web page (HTML or XML), not StableHLO"),
        (b"module {\n}", "no function @main"),
        (main(f"  %y = stablehlo.abs %x : {ROW}")[:-20].encode(), "the file is truncated"),
    ],
)
def test_files_of_another_kind(rlx, content, message):
    assert message in rlx.compile_error(written(rlx, content))


def test_unsupported_operations_come_in_one_message(rlx):
    body = f"""\
  %a = "stablehlo.all_reduce"(%x) <{{replica_groups = dense<0> : tensor<1x1xi64>}}> ({{
  ^bb0(%l: tensor<f32>, %r: tensor<f32>):
    stablehlo.return %l : tensor<f32>
  }}) : ({ROW}) -> {ROW}
  %b:2 = other.thing %a [any = <syntax>] at all
  %c = other.thing %b#1
  %y = stablehlo.custom_call @lapack_sunknown_ffi(%c) : ({ROW}) -> {ROW}"""
    error = rlx.compile_error(written(rlx, main(body)))
    assert "3 operations are not supported" in error
    assert "line 2, column 8: stablehlo.all_reduce is a collective" in error
    assert "line 6, column 10: other.thing (and 1 more)" in error
    assert "line 8, column 8: custom call @lapack_sunknown_ffi" in error


def test_shards_are_refused(rlx):
    body = f"""\
  %y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{{"a"}}]>]
      out_shardings=[<@mesh, [{{"a"}}]>] manual_axes={{"a"}} (%shard: tensor<2xf32>) {{
    sdy.return %shard : tensor<2xf32>
  }} : ({ROW}) -> {ROW}"""
    assert "a plan runs on one device" in rlx.compile_error(written(rlx, main(body)))


def tower(depth, level):
    """Functions @f1 to @f<depth> with the body `level`, where @f is the one below. @f0 adds 1."""
    one = f"  %1 = stablehlo.constant dense<1.0> : {ROW}\n"
    text = main(f"{one}  %y = stablehlo.add %x, %1 : {ROW}").replace("@main", "@f0")
    for number in range(1, depth + 1):
        lines = [f"  {line} : {f'({ROW}) -> ' if 'call' in line else ''}{ROW}" for line in level]
        body = "\n".join(lines).replace("@f(", f"@f{number - 1}(")
        body = body.replace("@g(", f"@f{max(number - 2, 0)}(")
        text += main(body).replace("@main", f"@f{number}" if number < depth else "@main")
    return text


@pytest.mark.parametrize(
    ("level", "depth", "combine"),
    [
        (["%a = call @f(%x)", "%y = call @f(%a)"], 15, lambda f, x: f(f(x))),
        (["%a = call @f(%x)", "%b = call @f(%x)", "%y = stablehlo.maximum %a, %b"], 60, None),
        (
            [
                "%a = call @f(%x)",
                "%b = stablehlo.negate %a",
                "%c = call @f(%b)",
                "%d = stablehlo.maximum %b, %c",
                "%y = stablehlo.minimum %d, %a",
            ],
            12,
            lambda f, x: min(max(-(a := f(x)), f(-a)), a),
        ),
    ],
    ids=["chained", "same arguments", "with work between"],
)
def test_repeated_calls_keep_the_plan_small(rlx, level, depth, combine):
    def expected(number, x):
        if number == 0 or combine is None:
            return x + 1
        return combine(lambda y: expected(number - 1, y), x)

    plan = rlx.compile(written(rlx, tower(depth, level)), "--verify-ir")
    x = np.float32([-3, 0, 1, 5])
    assert run_in_order(plan, x)[0].tolist() == [expected(depth, float(one)) for one in x]
    assert plan.inspect()["thunk_count"] < 500


def test_calls_that_double_forty_times_compile(rlx):
    plan = rlx.compile(written(rlx, tower(40, ["%a = call @f(%x)", "%y = call @f(%a)"])))
    assert plan.path.stat().st_size < 200_000


def test_calls_nest_only_so_deep(rlx):
    text = tower(300, ["%y = call @f(%x)"])
    assert "nest over 256 deep" in rlx.compile_error(written(rlx, text))


def mutated(text, chance):
    tokens = re.findall(r"%?[A-Za-z_][\w.]*|%?\d+|\s+|.", re.sub(r"(\d)x", r"\1 x ", text))
    for _ in range(chance.randint(1, 2)):
        place = chance.choice([at for at, token in enumerate(tokens) if not token.isspace()])
        if chance.random() < 0.5:
            place = chance.choice([at for at, token in enumerate(tokens) if token[-1].isdigit()])
        alike = [token for token in tokens if token[0] == tokens[place][0]]
        numbers = ["0", "1", "2", "3", "-1", "?", str(2**40), str(2**63 - 1)]
        choices = numbers if tokens[place].isdigit() else alike
        tokens[place] = chance.choice(choices) if chance.random() < 0.9 else " "
    return "".join(tokens)


def test_mutations_end_in_a_plan_or_an_error(rlx):
    samples = [path.read_text() for path in sorted(SAMPLES.glob("*.mlir"))]
    statuses = set()
    for seed in range(*map(int, os.environ.get("RLX_RANDOM_SEEDS", "0:90").split(":"))):
        path = written(rlx, mutated(samples[seed % len(samples)], random.Random(seed)))
        result = rlx.call("rlxc", path, "-o", "mutant.plan", "--verify-ir", status=None)
        assert "internal error" not in result.stderr, seed
        assert "fault of rlxc" not in result.stderr, seed
        statuses.add(result.returncode)
    assert statuses == {0, 1}
