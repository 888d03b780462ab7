"""Beams, filters, stop sequences, log-probabilities, and rows that ask for different things."""

import numpy as np
import pytest
from scipy.special import log_softmax
from tiny_decoders import decoder, greedy, next_logits, penalize, request

import rlxc

PROMPTS = [[5, 17, 3, 60, 21, 8, 44], [70, 2, 9], [11]]
OUTPUTS = ("--output", "tokens", "--output", "lengths", "--output", "log_probabilities")


def load(rlx, *flags, form="plain", is_watched=False):
    flags = flags or ("--no-native-code",)
    plan = rlx.compile(decoder(form, is_watched=is_watched), "--generate", *OUTPUTS, *flags)
    return rlxc.load(plan.path, threads=1, seed=0)


@pytest.fixture
def model(rlx):
    return load(rlx)


def replies(model, prompts, count, **options):
    outputs = model.run(request(prompts, count, **options))
    rows = outputs["tokens"].tolist()
    found = [row[:length] for row, length in zip(rows, outputs["lengths"], strict=True)]
    assert max(map(len, found)) == len(rows[0])
    for row, reply in zip(rows, found, strict=True):
        assert not reply or row == reply + reply[-1:] * (len(row) - len(reply))
    return found


def search(after, prompt, count, beams, ends=(), length_penalty=1.0, penalty=1.0):
    """Beam search over whole texts. `ends` are sequences of tokens."""
    going, ended = [(0.0, [])], []
    for made in range(1, count + 1):
        candidates = [
            (score + added, [*reply, token])
            for score, reply in going
            for token, added in enumerate(
                penalize(log_softmax(after(prompt + reply)), prompt + reply, penalty)
            )
        ]
        candidates.sort(key=lambda candidate: -candidate[0])
        going = []
        for rank, (score, reply) in enumerate(candidates):
            if made < count and not any(reply[-len(end) :] == list(end) for end in ends):
                going.append((score, reply))
            elif rank < beams:
                ended.append((score / made**length_penalty, reply))
        going, ended = going[:beams], sorted(ended, reverse=True)[:beams]
        if len(ended) == beams and (
            not going or going[0][0] / made**length_penalty <= ended[-1][0]
        ):
            break
    return ended[0][1]


@pytest.mark.parametrize(
    ("form", "flags"),
    [("plain", ("--verify-ir",)), ("plain", ("-O0",)), ("grouped", ()), ("merged", ())],
)
def test_beams(rlx, form, flags):
    model, after = load(rlx, *flags, form=form), next_logits(decoder(form))
    ends = [greedy(decoder(form), prompt, 6)[-1] for prompt in PROMPTS[:2]]
    found = []
    for beams, length_penalty, penalty in [(5, 1.0, 1.0), (3, 0.0, 1.0), (2, 2.0, 1.5)]:
        options = {"num_beams": beams, "length_penalty": length_penalty, "eos_token_ids": ends}
        options["repetition_penalty"] = penalty
        sequences = [[end] for end in ends]
        expected = [
            search(after, prompt, 14, beams, sequences, length_penalty, penalty)
            for prompt in PROMPTS
        ]
        assert replies(model, PROMPTS, 14, **options) == expected
        assert replies(model, PROMPTS[:1], 14, **options) == expected[:1]
        found += expected
    assert len(set(map(len, found))) > 2
    assert found[:3] != replies(model, PROMPTS, 14, eos_token_ids=ends)


def test_beams_copy_no_cache(rlx):
    plan = rlx.compile(decoder("angles"), "--generate", "--no-native-code")
    prompt = [[3, 4, 5, 6] * 250]

    def moved(count):
        report = plan.bench(request(prompt, count, num_beams=4), "--profile")
        copies = [row for row in report["profile"] if row["kind"] in ("Copy", "Gather")]
        return sum(row["gb_per_s"] * row["ms"] * 1e6 for row in copies), report["cache_bytes"]

    (few, _), (many, cache) = moved(2), moved(12)
    assert 0 < (many - few) / 10 < cache / 2


def test_a_search_announces_its_tokens_at_the_end(model):
    (expected,) = replies(model, PROMPTS[:1], 9, num_beams=3)
    inputs = request(PROMPTS[:1], 9, num_beams=3)
    assert [int(token[0]) for token in model.stream(inputs)] == expected
    seen = []
    model.set_hook("token", lambda token: seen.append(token) or len(seen) < 4)
    assert model.run(inputs)["tokens"].tolist() == [expected[:4]]


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"temperature": 2.0}])
def test_log_probabilities_are_the_models_own(model, options):
    limits = [9, 4, 1]
    inputs = request(PROMPTS, 9, row_max_new_tokens=limits, repetition_penalty=1.3, **options)
    outputs = model.run(inputs)
    after = next_logits(decoder())
    expected = np.zeros((3, 9), np.float32)
    for row, prompt in enumerate(PROMPTS):
        reply = outputs["tokens"][row].tolist()
        for at in range(limits[row]):
            expected[row, at] = log_softmax(after(prompt + reply[:at]))[reply[at]]
    np.testing.assert_allclose(outputs["log_probabilities"], expected, atol=2e-3)


def test_stop_sequences(model):
    whole = replies(model, PROMPTS, 20)
    stops = [whole[0][4:7], whole[1][8:10], [PROMPTS[2][-1], whole[2][0]]]

    def until_stop(reply):
        ends = (at for at in range(21) if any(reply[:at][-len(stop) :] == stop for stop in stops))
        return reply[: next(ends, 20)]

    padded = [[-1] * (3 - len(stop)) + stop for stop in stops]
    expected = [until_stop(reply) for reply in whole]
    assert replies(model, PROMPTS, 20, stop_sequences=padded) == expected
    # What the prompt ends with is no part of a stop.
    assert len(expected[0]) <= 7 and len(expected[1]) <= 10 and len(expected[2]) > 1
    after = next_logits(decoder())
    searched = [search(after, prompt, 12, 3, stops) for prompt in PROMPTS]
    assert replies(model, PROMPTS, 12, stop_sequences=padded, num_beams=3) == searched


@pytest.mark.parametrize(("top_p", "min_p"), [(1.0, 0.3), (0.5, 0.1), (0.9, 0.6), (1.0, 1.0)])
def test_min_p_follows_top_p(model, top_p, min_p):
    shares = np.exp(log_softmax(next_logits(decoder())(PROMPTS[1]) / 4))
    order = np.argsort(-shares)
    kept = order[np.cumsum(shares[order]) - shares[order] < top_p]
    expected = set(kept[shares[kept] >= min_p * shares.max()])
    drawn = replies(model, [PROMPTS[1]] * 600, 1, temperature=4.0, top_p=top_p, min_p=min_p)
    assert {token for (token,) in drawn} == expected


def test_rows_draw_as_they_would_alone(model):
    temperatures, seeds, limits = [3.0, 0.0, 1.5], [7, 8, 2**62], [12, 5, 20]
    alone = []
    for prompt, temperature, seed, limit in zip(PROMPTS, temperatures, seeds, limits, strict=True):
        model.set_seed(seed)
        alone += replies(model, [prompt], min(limit, 15), temperature=temperature)
    rows = {"row_temperatures": temperatures, "row_seeds": seeds, "row_max_new_tokens": limits}
    assert replies(model, PROMPTS, 15, **rows) == alone
    backwards = {name: values[::-1] for name, values in rows.items()}
    assert replies(model, PROMPTS[::-1], 15, **backwards) == alone[::-1]
    assert alone[0] != greedy(decoder(), PROMPTS[0], 12)


def test_a_row_draws_the_same_when_others_end(model):
    model.set_seed(4)
    whole = replies(model, PROMPTS, 12, temperature=3.0)
    model.set_seed(4)
    cut = replies(model, PROMPTS, 12, temperature=3.0, row_max_new_tokens=[2, 0, 12])
    assert cut == [whole[0][:2], [], whole[2]]


@pytest.mark.parametrize("beams", [1, 3])
def test_a_row_that_has_ended_is_not_read(rlx, beams):
    model = load(rlx, is_watched=True)
    rows = []
    model.set_hook("read", lambda tokens: rows.append(len(tokens)))
    replies(model, PROMPTS, 6, row_max_new_tokens=[3, 6, 1], num_beams=beams)
    if model.target == "cpu":
        assert rows == [3] + [2 * beams] * 2 + [beams] * 3


def test_bad_requests(model):
    for options, message in [
        ({"num_beams": 0}, "num_beams is 0"),
        ({"num_beams": 65}, "between 1 and 64"),
        ({"num_beams": 2, "top_k": 5}, "beam search doesn't sample"),
        ({"length_penalty": np.nan}, "length_penalty must lie"),
        ({"row_temperatures": [1.0, np.nan, 0.0]}, "is NaN"),
        ({"min_p": 1.5}, "min_p must lie"),
        ({"stop_sequences": [[4, -1]]}, "pad them on the left"),
        ({"stop_sequences": [[-1, -1]]}, "rows that are empty"),
        ({"row_seeds": [1, 2]}, "row_seeds has 2 rows, but the batch has 3"),
        ({"row_max_new_tokens": [1, -2, 1]}, "negative for 1 of the rows"),
    ]:
        with pytest.raises(rlxc.Error, match=message):
            model.run(request(PROMPTS, 3, **options))
