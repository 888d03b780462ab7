import sys
import unicodedata

import numpy as np
import onnx
import pytest

from harness import parse
from tools.project.case_tables import simple_lower, simple_upper

TEXTS = np.array(["", "The cat, the Hat.", "  naïve  café;x ", "東京 a_1,,b", ",", "one"])


def with_node(operator, outputs="y", domain="", **attributes):
    model = parse(f"g (string[N] x) => ({outputs}) {{ }}")
    names = outputs.split(", ")
    model.graph.node.append(
        onnx.helper.make_node(operator, ["x"], names, domain=domain, **attributes)
    )
    return model


def tokenizer(**attributes):
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    model = with_node("Tokenizer", domain="com.microsoft", **settings)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.STRING
    return model


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": "[a-z_]+", "mincharnum": 3, "mark": 1},
        {"tokenexp": r"\pL|\pL+", "mincharnum": 2},
        {"tokenexp": "."},
        {"separators": [" +", "[,;]"], "mincharnum": 2, "mark": 1},
        {"separators": [""], "mark": 1},
    ],
    ids=str,
)
def test_tokenizer(rlx, attributes):
    rlx.check(tokenizer(**attributes), {"x": TEXTS}, {"x": TEXTS[:1]})


@pytest.mark.parametrize(
    "attributes",
    [{}, {"maxsplit": 1}, {"delimiter": ","}, {"delimiter": "e ", "maxsplit": 1}],
    ids=str,
)
def test_split(rlx, attributes):
    rlx.check(with_node("StringSplit", "y, counts", **attributes), {"x": TEXTS})


def test_split_knows_all_white_space(rlx):
    text = "a\tb\n c\u3000d\xa0"
    expected = {"y": np.array([text.split()]), "n": np.int64([4])}
    rlx.check(with_node("StringSplit", "y, n"), {"x": np.array([text])}, expected=expected)


def test_regular_expressions(rlx):
    rlx.check(with_node("RegexFullMatch", pattern=r"\p{Han}+ .*|o|one|"), {"x": TEXTS})
    assert "not in RE2's syntax" in rlx.compile_error(with_node("RegexFullMatch", pattern="(?=a)"))
    assert "not in RE2's syntax" in rlx.compile_error(tokenizer(separators=["("]))
    assert "not UTF-8" in rlx.compile(tokenizer(tokenexp="a")).run_error({"x": np.array([b"\xc3"])})


def test_the_module_loads_only_for_a_regular_expression(rlx):
    for pattern, loads in (("[a-zA-Z0-9_]+", False), ("a|b", True)):
        plan = rlx.compile(tokenizer(tokenexp=pattern))
        np.save(path := rlx.new_path(".npy"), TEXTS)
        log = rlx.call("rlx-run", plan.path, "-i", path, environment={"LD_DEBUG": "libs"}).stderr
        assert ("libre2" in log) == loads


@pytest.mark.parametrize(("action", "partner"), [("LOWER", simple_lower), ("UPPER", simple_upper)])
def test_every_letter_changes_case(rlx, action, partner):
    codes = range(1, min(sys.maxunicode, 0x1F000))
    letters = [letter for letter in map(chr, codes) if unicodedata.category(letter) != "Cs"]
    expected = {"y": np.array(["".join(map(partner, letters))])}
    model = with_node("StringNormalizer", case_change_action=action)
    rlx.check(model, {"x": np.array(["".join(letters)])}, expected=expected)


def test_stop_words(rlx):
    model = with_node("StringNormalizer", stopwords=["ÉTÉ", "b"], locale="C.UTF-8")
    rlx.check(model, {"x": np.array(["Été", "", "A", "B"])}, {"x": np.array(["b"])})
    turkish = with_node("StringNormalizer", case_change_action="LOWER", locale="tr_TR.UTF-8")
    assert "tr_TR.UTF-8" in rlx.compile_error(turkish)


def test_numbers_to_text_and_back(rlx):
    model = """g (float[N] f, int64[3] i, uint64[1] u, bool[2] t) => (a, b, c, d, e, g, h) {
      a = Cast<to = 8>(f)  b = Cast<to = 8>(i)  c = Cast<to = 8>(u)  d = Cast<to = 8>(t)
      e = Cast<to = 1>(a)  g = Cast<to = 7>(b)  h = Cast<to = 13>(c)
    }"""
    inputs = {
        "f": np.float32([1 / 3, -0.0, 1e20, 2, np.nan, np.inf, -np.inf]),
        "i": np.int64([-(2**63), 2**63 - 1, 0]),
        "u": np.uint64([2**64 - 1]),
        "t": np.array([True, False]),
    }
    rlx.check(model, inputs)
    plan = rlx.compile(with_node("Cast", to=onnx.TensorProto.INT64))
    assert plan.run({"x": np.array([" +12 ", "-3.9", "1e3"])})["y"].tolist() == [12, -3, 1000]
    for word in ("", "12abc", "1,5", "NaN", "9223372036854775808"):
        assert f'"{word}" is not a number' in plan.run_error({"x": np.array([word])})
