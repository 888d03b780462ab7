"""What rlx-bench and rlx-inspect say of a plan."""

import json
import re

import numpy as np
import pytest

from harness import normal, parse

DENSE = "g (float[N, 32] x) => (float[N, 16] y) { [dense] y = MatMul(x, w) }"
LOOP = """g (int64 trips, bool go, float[4, 4] x) => (float[4, 4] y) {
    [outer] y = Loop(trips, go, x) <
        body = step (int64 trip, bool on, float[4, 4] a) => (bool still, float[4, 4] b) {
            still = Identity(on)
            [inner] b = MatMul(a, a)
        }
    >
}"""
LOOP_INPUTS = {"trips": np.array(5), "go": np.array(True), "x": np.eye(4, dtype=np.float32)}


def dense():
    return parse(DENSE, w=normal(32, 16))


def test_bench_keys(rlx):
    report = rlx.compile(dense()).bench(None, "--dim", "N=7", "--threads", "2")
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert min(report["runs"], report["load_ms"], report["first_run_ms"]) > 0
    assert min(report["arena_bytes"], report["scratch_bytes"]) >= 0
    assert report["allocations_per_run"] == 0
    assert report["threads"] == 2
    assert report["input_shapes"] == {"x": [7, 32]}


def test_bench_chooses_dimensions(rlx):
    plan = rlx.compile("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    assert plan.bench({"a": normal(5)})["input_shapes"] == {"a": [5], "b": [5]}
    result = rlx.call("rlx-bench", plan.path, "--seconds", "0")
    assert "--dim N=" in result.stderr
    assert "a [1], b [1]" in result.stdout
    assert "are: N" in rlx.call("rlx-bench", plan.path, "--dim", "M=2", status=1).stderr


def test_bench_generates_valid_indices(rlx):
    model = parse("g (int64[3] i) => (float[3, 2] y) { y = Gather(table, i) }", table=normal(1, 2))
    assert rlx.compile(model).bench()["runs"] > 0


def test_profile_and_trace(rlx):
    plan = rlx.compile(LOOP)
    ran = [row for row in plan.bench(LOOP_INPUTS, "--profile")["profile"] if row["calls"] > 0]
    assert [row["node"] for row in ran if row.get("native_code")] == ["outer"]
    assert "inner" not in [row["node"] for row in ran]

    report = plan.bench(LOOP_INPUTS, "--profile", "--trace", "trace.json", "--native-code", "never")
    inner = next(row for row in report["profile"] if row["node"] == "inner")
    assert (inner["calls"], inner["depth"]) == (5, 1)
    assert inner["gflop_per_s"] > 0
    by_thunk, by_kind = (report[key] for key in ("profile", "profile_by_kind"))
    assert sum(row["ms"] for row in by_kind) == pytest.approx(sum(row["ms"] for row in by_thunk))

    events = json.loads((rlx.folder / "trace.json").read_text())["traceEvents"]
    outer = max(events, key=lambda event: event["dur"])
    starts = [event["ts"] for event in events if event["name"] == "inner"]
    assert outer["name"] == "outer"
    assert len(starts) == 5
    assert all(outer["ts"] <= start <= outer["ts"] + outer["dur"] for start in starts)


def test_inspect_keys(rlx):
    model = dense()
    model.metadata_props.add(key="author", value="Zoë")
    report = rlx.compile(model).inspect()
    assert (report["target"], report["host_thunk_count"]) == ("cpu", 0)
    assert report["format_version"] >= 1
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["N", 32]}]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["N", 16]}]
    assert report["weight_bytes"] >= 32 * 16 * 4
    assert report["thunk_count"] == len(report["schedule"])
    assert report["metadata"]["author"] == "Zoë"
    assert "arena_bytes" not in report

    bounded = rlx.compile(model, "--dim", "N=1..8").inspect()
    assert bounded["inputs"][0]["bounds"] == {"N": [1, 8]}
    assert bounded["arena_bytes"] >= bounded["peak_live_bytes"]


def test_verify_reads_the_weights(rlx):
    weights = np.full((32, 16), 1.5, np.float32)
    plan = rlx.compile(parse(DENSE, w=weights)).path
    assert "Verified" in rlx.call("rlx-inspect", plan, "--verify").stdout
    plan.write_bytes(plan.read_bytes().replace(weights[0].tobytes(), bytes(64), 1))
    assert "weights" in rlx.call("rlx-inspect", plan, "--verify", status=1).stderr


def test_names_cannot_command_a_terminal(rlx):
    model = dense()
    model.graph.node[0].name = "clear\x1b[2J"
    assert "clear\\x1b[2J" in rlx.call("rlx-inspect", rlx.compile(model).path).stdout


def test_timings_show_each_pass(rlx):
    passes = rlx.pass_names()
    report = rlx.call("rlxc", rlx.save(dense()), "-o", "dense.plan", "--timings").stdout
    steps = re.findall(r"^  (\S.*?) +[\d.]+ [num]?s +[\d.]+%$", report, re.MULTILINE)
    assert len(passes) > 10
    assert [step for step in steps if step in passes] == passes
