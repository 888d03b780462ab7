"""State, hooks, custom calls, streams and tokens."""

import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native import example_file
from python_harness import ENDLESS, SPIN, accumulator, compiled, run_script
from tiny_decoders import decoder, greedy

import rlxc
from harness import Programs

TOTALS = example_file("host_calls/totals.onnxtxt")
PAIR = """g (float[N] x) => (y, k) {
  y, k = ai.rlx.CustomCall <name = "pair", types = [1, 7]> (x) }"""
UNIFORM = "g () => (y) { y = RandomUniform <shape = [4]> () }"
PROMPT = [5, 17, 3, 60, 21, 8, 44]


def fail(*_):
    raise ZeroDivisionError


def test_state():
    model = accumulator()
    assert [model.run({"x": [1, 2]})["y"][1] for _ in range(2)] == [2, 4]
    state = model.save_state()
    assert rlxc.load(model).run({"x": [1, 2]})["y"][1] == 2
    model.reset_state()
    assert model.run({"x": [1, 2]})["y"][1] == 2
    model.restore_state(state)
    with pytest.raises(rlxc.InputError, match="damaged"):
        model.restore_state(state[:-1])
    assert model.run({"x": [1, 2]})["y"][1] == 6


def test_seed():
    model = compiled(UNIFORM, seed=7)
    first, second = (model.run()["y"].tolist() for _ in range(2))
    model.set_seed(7)
    assert model.run()["y"].tolist() == first != second
    assert rlxc.load(model, seed=-1).run()["y"].tolist() != first


def test_with_no_seed_every_model_and_copy_draws_its_own():
    model = compiled(UNIFORM)
    copies = [model, rlxc.load(model), *(pickle.loads(pickle.dumps(model)) for _ in range(2))]
    assert len({copy.run()["y"].tobytes() for copy in copies}) == 4
    seeded = rlxc.load(model, seed=0)
    assert (pickle.loads(pickle.dumps(seeded)).run()["y"] == seeded.run()["y"]).all()


def test_with_no_seed_every_process_draws_its_own(tmp_path):
    rlx = Programs(tmp_path)
    plan = rlx.compile(UNIFORM).path
    assert rlx.call("rlx-run", plan).stdout != rlx.call("rlx-run", plan).stdout
    code = """
        import os, rlxc, sys
        model = rlxc.load(sys.argv[1])
        for _ in range(3):
            if os.fork() == 0:
                print(model.run()["y"], flush=True)
                os._exit(0)
            os.wait()
    """
    assert len(set(run_script(code, plan).splitlines())) == 3


def test_a_hook_that_raises_leaves_the_state():
    text = """g (float x, float sum) => (float y, float next) {
      next = Add(sum, x)  y, goes_on = ai.rlx.Hook <name = "last"> (next) }"""
    model = compiled(text, state={"next": "sum"})
    model.set_hook("last", fail)
    with pytest.raises(ZeroDivisionError):
        model.run({"x": 1})
    model.set_hook("last", None)
    assert model.run({"x": 1})["y"] == 1


def test_custom_calls():
    kept = []
    model = compiled(PAIR, functions={"pair": lambda x: kept.append(x) or (x[::-1], [7, 8])})
    outputs = model.run({"x": [1, 2]})
    model.run({"x": [3, 4]})
    assert (outputs["y"].tolist(), outputs["k"].tolist()) == ([2, 1], [7, 8])
    assert np.array(kept).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(rlxc.Error, match="nobody registered"):
        rlxc.load(model)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (fail, ZeroDivisionError, None),
        (lambda x: x, rlxc.InputError, "returned 1 results, but the plan needs 2"),
        (lambda x: (x, x), rlxc.InputError, r"result 1 .* float32\[2\], .* int64\[2\]"),
        (lambda x: (x, [1]), rlxc.InputError, r"int64\[1\], but the plan needs int64\[2\]"),
    ],
)
def test_a_faulty_function(function, error, message):
    with pytest.raises(error, match=message):
        compiled(PAIR, functions={"pair": function}).run({"x": [1, 2]})


@pytest.mark.parametrize("trips", [0, ENDLESS["trips"]])
def test_a_hook_that_raises_ends_its_run_and_no_other(trips):
    model = compiled(SPIN)
    model.set_hook("start", fail)
    with pytest.raises(ZeroDivisionError):
        model.run({"trips": trips})
    model.set_hook("start", None)
    assert model.run({"trips": 0})["y"] == 1
    with pytest.raises(rlxc.InputError, match='no hook named "end"; it has: "start"'):
        model.set_hook("end", print)


def test_a_model_that_its_hook_refers_to_is_collected():
    model = compiled(SPIN)
    model.set_hook("start", lambda _, model=model: None)
    model.run({"trips": 0})
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_callback_may_run_its_model_unless_that_has_one_session():
    model, inner = compiled(SPIN), []
    model.set_hook(
        "start", lambda _: model.set_hook("start", None) or inner.append(model.run({"trips": 0}))
    )
    assert model.run({"trips": 0}) == inner[0]
    totals = compiled(TOTALS)
    totals.set_hook("sum", lambda _: totals.run({"start": [0, 0]}))
    totals.close_stream("in")
    with pytest.raises(rlxc.Error, match="its own callback"):
        totals.run({"start": [0, 0]})


def feed(model, count):
    for _ in range(count):
        assert model.push("in", np.float32([1, 2]))
    model.close_stream("in")


def test_streams_between_threads():
    model = compiled(TOTALS)
    with ThreadPoolExecutor(2) as pool:
        run = pool.submit(model.run, {"start": [0, 0]})
        pool.submit(feed, model, 20)
        totals = []
        while (total := model.pop("out")) is not None:
            totals.append(total[0])
    assert totals == [*range(1, 21), 20] and run.result()["total"].tolist() == [20, 40]
    with pytest.raises(TimeoutError):
        model.pop("out", timeout=0.06)
    with pytest.raises(rlxc.InputError, match="float64"):
        model.push("in", np.zeros(2))


def test_an_outfeed_as_an_iterator():
    model = compiled(TOTALS)
    for _ in range(2):
        threading.Thread(target=feed, args=(model, 20)).start()
        totals = [total[0] for total in model.stream({"start": [0, 0]}, "out")]
        assert totals == [*range(1, 21), 20]
    with pytest.raises(rlxc.InputError, match="float64"):
        list(model.stream({"start": np.zeros(2)}, "out"))
    with pytest.raises(rlxc.InputError, match="name the hook or Outfeed"):
        model.stream({"start": [0, 0]})

    model.push("in", np.float32([1, 2]))
    stream = model.stream({"start": [0, 0]}, "out")
    assert next(stream).tolist() == [1, 2]
    with pytest.raises(rlxc.Error, match="close its stream"):
        model.run({"start": [0, 0]})
    stream.close()
    with pytest.raises(rlxc.CancelledError):
        feed(model, 1)
    with pytest.raises(rlxc.TimedOutError):
        model.pop("out", timeout=0)


@pytest.fixture(scope="module")
def language_model():
    return rlxc.compile(decoder(), generate=True)


@pytest.mark.parametrize(("count", "limit"), [(9, 99), (9, 4), (9, 1), (0, 99)])
def test_a_hook_sees_tokens_and_stops_them(language_model, count, limit):
    model, seen = rlxc.load(language_model), []
    model.set_hook("token", lambda tokens: seen.append(tokens[0]) or len(seen) < limit)
    drawn = model.run({"input_ids": [PROMPT], "max_new_tokens": count})["tokens"]
    assert drawn[0].tolist() == seen == greedy(decoder(), PROMPT, 9)[: min(count, limit)]


@pytest.mark.parametrize(
    ("answer", "count"), [(0, 3), ("", 3), (np.False_, 1), (np.array([False]), 1)]
)
def test_only_false_stops_a_model(language_model, answer, count):
    model = rlxc.load(language_model)
    model.set_hook("token", lambda _: answer)
    assert model.run({"input_ids": [PROMPT], "max_new_tokens": 3})["tokens"].size == count


def test_tokens_as_an_iterator(language_model):
    expected, request = greedy(decoder(), PROMPT, 9), {"input_ids": [PROMPT], "max_new_tokens": 9}
    threads = threading.active_count()
    abandoned, whole = language_model.stream(request), language_model.stream(request)
    assert next(abandoned)[0] == next(whole)[0] == expected[0]
    abandoned.close()
    assert [next(whole)[0] for _ in range(8)] == expected[1:]
    with pytest.raises(StopIteration) as end:
        next(whole)
    assert end.value.value["tokens"].tolist() == [expected]
    assert threading.active_count() == threads
    assert language_model.run(request)["tokens"].tolist() == [expected]
