"""What a session reads again from run to run, and that it gives a fresh session's tokens."""

import contextlib
import mmap
import pickle
import struct
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from tiny_decoders import CACHES, DEPTH, HEADS, VOCABULARY, decoder, greedy, request

import rlxc

OPENING = [5, 17, 3, 60, 21, 8, 44, 9, 30, 2, 71, 13]


class Talker:
    """One session of a watched decoder."""

    def __init__(self, rlx, form="plain", *flags):
        self.reference = decoder(form)
        flags = ("--generate", "--no-native-code", *flags)
        self.plan = rlx.compile(decoder(form, is_watched=True), *flags)
        self.reopen()

    def reopen(self):
        self.model = rlxc.load(self.plan.path, threads=1)
        self.reads = []
        self.model.set_hook("read", lambda tokens: self.reads.append(tokens.shape[1]))

    def reply(self, prompts, count, **options):
        self.reads.clear()
        return self.model.run(request(prompts, count, **options))["tokens"].tolist()

    def say(self, prompt, count=4):
        """Checks the reply. Gives the text with it, and the sizes in which the prompt was read."""
        (reply,) = self.reply([prompt], count)
        assert reply == greedy(self.reference, prompt, count)
        return prompt + reply, self.reads[: len(self.reads) - max(count - 1, 0)]


@pytest.fixture
def talker(rlx):
    return Talker(rlx)


@pytest.mark.parametrize(
    "way", [("plain",), ("plain", "-O0"), ("grouped",), ("borrowing",), ("sliced",)], ids=" ".join
)
def test_a_turn_reads_only_what_is_new(rlx, way):
    talker = Talker(rlx, *way)
    text, reads = talker.say(OPENING)
    assert reads == [12]
    # The reply's last token was drawn, but never read.
    text, reads = talker.say([*text, 1, 2], 9)
    assert reads == [3]
    assert talker.say(text, 2)[1] == [1]
    assert talker.say(OPENING)[1] == [1]
    assert talker.say([*OPENING[:5], 0, *OPENING[6:]])[1] == [7]
    assert talker.say([1, *OPENING[1:]])[1] == [12]


def test_a_run_of_no_new_tokens_reads_its_prompt_for_later(talker):
    assert talker.say(OPENING, 0)[1] == [12]
    assert talker.say([*OPENING, 4, 4])[1] == [2]


def test_a_decoder_that_may_take_only_one_token_after_a_past_gets_one(rlx):
    talker = Talker(rlx, "merged")
    text, _ = talker.say(OPENING * 2)
    assert talker.say([*text, 1])[1] == [1, 1]
    assert talker.say([*text, *OPENING])[1] == [40]


@pytest.mark.parametrize("form", ["stretched", "quantizing"])
def test_keys_that_depend_on_the_whole_text_are_not_kept(rlx, form):
    talker = Talker(rlx, form)
    assert talker.say(OPENING[:8], 1)[1] == [8]
    assert talker.say(OPENING * 3, 1)[1] == [36]


def test_a_long_prompt_is_read_in_chunks_in_bounded_memory(rlx):
    talker = Talker(rlx, "angles")
    prompt = np.random.default_rng(0).integers(0, VOCABULARY, 3000).tolist()
    assert talker.say(prompt[:1100], 2)[1] == [512, 512, 76]
    short, long = (talker.plan.bench(request([prompt[:size]], 1)) for size in (600, 3000))
    bytes_per_token = len(CACHES) * HEADS * DEPTH * 4
    assert long["arena_bytes"] - short["arena_bytes"] < 0.25 * 2400 * bytes_per_token


def test_a_failed_run_keeps_only_what_it_shared(talker):
    text, _ = talker.say(OPENING)
    with pytest.raises(rlxc.Error, match="out of range"):
        talker.reply([[*OPENING[:4], 1, 2, 500]], 20)
    assert talker.say(text)[1] == [len(text) - 4]
    with pytest.raises(rlxc.Error, match="must be above 0"):
        talker.reply([[1, 2]], 3, repetition_penalty=0.0)
    assert talker.say(text)[1] == [1]


def test_a_cancelled_run_leaves_nothing_that_it_wrote(talker):
    text, _ = talker.say(OPENING, 8)
    talker.model.set_hook("token", lambda tokens: talker.model.cancel())
    with pytest.raises(rlxc.CancelledError):
        talker.reply([[*OPENING[:6], 1, 2, 3, 4, 5, 6, 7]], 30)
    talker.model.set_hook("token", None)
    saved = talker.model.save_state()
    assert talker.say(text)[1] == [len(text) - 6]
    talker.model.restore_state(saved)
    assert talker.say(text)[1] == [len(text) - 6]


def test_a_reply_that_its_hook_ends_is_kept(talker):
    seen = []
    talker.model.set_hook("token", lambda tokens: seen.append(int(tokens[0])) or len(seen) < 3)
    assert talker.reply([OPENING], 20) == [seen]
    talker.model.set_hook("token", None)
    assert talker.say([*OPENING, *seen, 7])[1] == [2]


def test_the_cache_is_dropped_saved_and_restored(talker):
    empty = talker.model.save_state()
    text, _ = talker.say(OPENING)
    saved = talker.model.save_state()
    bytes_per_token = len(CACHES) * HEADS * DEPTH * 4 + 8
    assert 0 < len(saved) - (len(text) - 1) * bytes_per_token < 400
    talker.model.reset_state()
    assert talker.model.save_state() == empty
    assert talker.say(text)[1] == [len(text)]
    talker.reopen()
    talker.model.restore_state(saved)
    assert talker.model.save_state() == saved
    assert talker.say([*text, 1], 20)[1] == [2]
    with pytest.raises(rlxc.Error, match="damaged"):
        talker.model.restore_state(saved[:-16] + struct.pack("<Q", 1) + saved[-8:])
    assert talker.say([*text, 1])[1] == [1]


def test_a_copy_of_a_model_holds_no_conversation(talker):
    talker.model.set_hook("read", None)
    before = pickle.dumps(talker.model)
    talker.reply([OPENING], 4)
    assert pickle.dumps(talker.model) == before


def test_rlx_run_carries_the_cache_in_a_file(rlx, talker):
    path = rlx.new_path(".state")
    first = talker.plan.run(request([OPENING], 4), "--save-state", path)["tokens"][0].tolist()
    text = [*OPENING, *first, 3]
    second = talker.plan.run(request([text], 6), "--load-state", path, "--save-state", path)
    assert second["tokens"].tolist() == [greedy(talker.reference, text, 6)]


def test_threads_still_run_one_model_at_once(talker):
    meeting = threading.Barrier(2, timeout=60)
    talker.model.set_hook("token", lambda tokens: meeting.wait() >= 0)
    replies = {}

    def ask(size):
        replies[size] = talker.reply([OPENING[:size]], 5)

    threads = [threading.Thread(target=ask, args=(size,)) for size in (4, 9)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert replies == {size: [greedy(talker.reference, OPENING[:size], 5)] for size in (4, 9)}
    with pytest.raises(rlxc.Error, match="a cache for each"):
        talker.model.save_state()
    talker.model.reset_state()
    assert len(talker.model.save_state()) < 100


def test_a_stream_that_is_closed_keeps_its_text(talker):
    talker.model.set_hook("read", lambda tokens: time.sleep(0.15))
    stream = talker.model.stream(request([OPENING], 30), "token")
    first = int(next(stream)[0])
    stream.close()
    talker.model.set_hook("read", lambda tokens: talker.reads.append(tokens.shape[1]))
    # The run may have been one token ahead.
    assert talker.say([*OPENING, first, 7])[1] in ([1], [2])


def test_a_cache_takes_memory_only_where_it_is_filled(rlx):
    talker = Talker(rlx, "angles", "--max-length", "1000000")
    if talker.model.target != "cpu":
        pytest.skip("a device takes the whole reserve")
    talker.model.set_hook("token", lambda tokens: False)
    prompt = [OPENING * 170]

    def resident_after(turns):
        for turn in turns:
            talker.reply(prompt, 100_000 - 2500 * turn)
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    before = resident_after(range(3))
    assert resident_after(range(3, 35)) - before < 8 << 20


def test_any_history_of_runs_gives_a_fresh_sessions_tokens(talker):
    random = np.random.default_rng(3)
    fresh = rlxc.load(talker.plan.path, threads=1)
    texts, saved, spared = [OPENING], talker.model.save_state(), 0
    for _ in range(300):
        if random.random() < 0.15:
            texts = [texts[0]] * random.integers(1, 4)
        cut, added = random.integers(1, 25), random.integers(0, 3)
        prompts = [text[:cut] + random.integers(0, VOCABULARY, added).tolist() for text in texts]
        count = int(random.integers(0, 12))
        options = {
            "num_beams": random.choice([1, 1, 2, 4]),
            "eos_token_ids": random.integers(0, VOCABULARY, 8),
        }
        event = random.integers(12)
        if event == 0:
            saved = talker.model.save_state()
        elif event == 1:
            talker.model.restore_state(saved)
        elif event == 2:
            with contextlib.suppress(rlxc.Error):
                talker.reply([[*prompt[: cut // 2], 1, 500] for prompt in prompts], count)
        replies = talker.reply(prompts, count, **options)
        fresh.reset_state()
        assert replies == fresh.run(request(prompts, count, **options))["tokens"].tolist()
        spared += max(map(len, prompts)) - talker.reads[0]
        texts = [prompt + reply for prompt, reply in zip(prompts, replies, strict=True)]
    assert spared > 1000
