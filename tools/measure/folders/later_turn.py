"""The time to the first token of a later turn, beside onnxruntime-genai and a fresh session."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import rlxc
from tools.measure.folders import samples
from tools.measure.folders.exports import add_packages, by_genai, by_optimum
from tools.measure.folders.rounds import median_seconds, seconds

HISTORY_TOKENS = 900
TURN_TOKENS = 20
REPLY_TOKENS = 100
MOST_OF_FRESH = 0.15


@dataclass(frozen=True)
class Turn:
    """Seconds, in float32."""

    ours: float
    peer: float
    fresh: float

    def meets_targets(self) -> bool:
        return self.ours <= self.peer and self.ours < MOST_OF_FRESH * self.fresh


class _Genai:
    def __init__(self, history: list[int], threads: int) -> None:
        add_packages()
        import onnxruntime_genai as genai

        config = genai.Config(str(by_genai("smollm2")))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self._model = genai.Model(config)
        settings = genai.GeneratorParams(self._model)
        settings.set_search_options(max_length=HISTORY_TOKENS + TURN_TOKENS + REPLY_TOKENS)
        self._generator = genai.Generator(self._model, settings)
        self._generator.append_tokens(np.array(history, np.int32))

    def first_token(self, turn: list[int]) -> int:
        self._generator.rewind_to(HISTORY_TOKENS)
        self._generator.append_tokens(np.array(turn, np.int32))
        self._generator.generate_next_token()
        return int(self._generator.get_next_tokens()[0])


def time_turns(plan: Path, threads: int, rounds: int) -> Turn:
    text = samples.tokenizer("smollm2").encode(" ".join(topics["customization"].split())).ids
    history = text[:HISTORY_TOKENS]
    # No turn starts as the one before it does, so that each is read whole.
    starts = {text[at]: at for at in range(HISTORY_TOKENS, len(text) - TURN_TOKENS)}
    turns = [text[at : at + TURN_TOKENS] for at in starts.values()]
    model = rlxc.load(plan, threads=threads)
    model.set_hook("token", lambda _: False)

    def first_token(turn: list[int]) -> int:
        request = {"input_ids": [history + turn], "max_new_tokens": REPLY_TOKENS}
        return int(model.run(request)["tokens"][0, 0])

    model.run({"input_ids": [text[-2:]], "max_new_tokens": 1})  # Brings the weights into memory.
    fresh = seconds(lambda: first_token(turns[-1]))
    peer = _Genai(history, threads)
    if first_token(turns[-2]) != peer.first_token(turns[-2]):
        raise RuntimeError("a later turn's first token is not that of onnxruntime-genai")
    ours, theirs = itertools.tee(itertools.cycle(turns))
    runs = {
        "ours": lambda: first_token(next(ours)),
        "peer": lambda: peer.first_token(next(theirs)),
    }
    return Turn(**median_seconds(runs, rounds), fresh=fresh)


def measure(scratch: Path, threads: int, rounds: int) -> Turn:
    rlxc.compile(by_optimum("smollm2"), scratch / "plan", generate=True, cache=False)
    return time_turns(scratch / "plan", threads, rounds)


def report(turn: Turn) -> None:
    print(
        f"  first token after {TURN_TOKENS} new ones and {HISTORY_TOKENS} of history: "
        f"{1e3 * turn.ours:.0f} ms, {turn.ours / turn.peer:.2f} of onnxruntime-genai's "
        f"{1e3 * turn.peer:.0f} ms and {turn.ours / turn.fresh:.1%} of a fresh session's "
        f"{turn.fresh:.2f} s{'' if turn.meets_targets() else '  TOO SLOW'}"
    )


def check(scratch: Path, threads: int, rounds: int) -> bool:
    turn = measure(scratch, threads, rounds)
    report(turn)
    return turn.meets_targets()
