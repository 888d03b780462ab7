"""rlxc --check, and what the manifest says of a model."""

import json

from harness import normal, parse

MIXED = """g (float[N, 2] x, bool c) => (y, z) {
  [fine] a = Relu(x)
  [unknown] b = Nope(a)
  [outer] y = If(c) <then_branch = p () => (t) { t = Other(b) },
                     else_branch = q () => (e) { e = Neg(b) }>
  [last] z = Neg(a)
}"""


def report(rlx, model, status):
    return json.loads(rlx.call("rlxc", rlx.save(model), "--check", "--json", status=status).stdout)


def refusals(found):
    return {node["name"]: node["refusal"] for node in found["nodes"]}


def test_every_unsupported_node_has_its_verdict(rlx):
    found = report(rlx, MIXED, 1)
    assert not found["compiles"] and "2 unsupported operators" in found["error"]
    assert refusals(found) == {
        "fine": None,
        "unknown": "unsupported: Nope",
        "outer": "unsupported: Other",
        "last": None,
    }


def test_the_node_that_stops_the_compiler_is_refused(rlx):
    text = MIXED.replace("Nope(a)", "Neg(a)").replace("Other(b)", "Neg(b)")
    found = refusals(report(rlx, text.replace("z = Neg(a)", "z = Transpose <perm = [5]> (a)"), 1))
    assert [name for name in found if found[name]] == ["last"]
    assert report(rlx, text, 0)["compiles"]


def test_the_declaration_is_the_same_for_text_and_binary(rlx):
    text = """g (float[N, 2, ?] x, int64[] any) => (seq(float[2]) s, y) <float w = {1}> {
      y = Mul(x, w) }"""
    (rlx.folder / "m.onnxtxt").write_text(text)
    printed = rlx.call("rlxc", "m.onnxtxt", "--check", "--json", "--output", "y").stdout
    for model in json.loads(printed)["model"], report(rlx, parse(text), 1)["model"]:
        assert model["inputs"] == [
            {"name": "x", "type": "tensor(float)", "shape": ["N", 2, None]},
            {"name": "any", "type": "tensor(int64)", "shape": None},
        ]
        assert [output["type"] for output in model["outputs"]] == ["seq(tensor(float))", ""]
        assert (model["initializers"], model["graph_name"]) == (["w"], "g")


def test_it_writes_nothing(rlx):
    path = rlx.save(parse("g (float[2] x) => (y) { y = Mul(x, w) }", w=normal(2)))
    assert "it compiles" in rlx.call("rlxc", path, "--check").stdout
    rlx.call("rlxc", path, "--check", "-o", "plan", status=2)
    rlx.call("rlxc", path, "--json", "-o", "plan", status=2)
    assert [file.name for file in rlx.folder.iterdir()] == [path.name]
