"""Whisper and T5 on one core beside CTranslate2, from the input to the last token."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import rlxc
from tools.measure.folders import samples
from tools.measure.folders.exports import add_packages, by_ctranslate2, by_optimum
from tools.measure.folders.rounds import median_seconds

NAMES = ["whisper-tiny", "t5-small"]
COMPUTE_TYPES = {"f32": "float32", "int8": "int8"}
MOST_OF_PEER = 0.8
_NEW_TOKENS = 200

# From the number of beams to the tokens, without the end token.
Engine = Callable[[int], list[int]]


@dataclass(frozen=True)
class Timing:
    name: str
    weights: str
    beams: int
    ours: float  # Seconds.
    peer: float
    our_tokens: list[int]
    peer_tokens: list[int]

    @property
    def search(self) -> str:
        return "greedy" if self.beams == 1 else f"beam {self.beams}"

    def meets_target(self) -> bool:
        return self.ours <= MOST_OF_PEER * self.peer


def _ours(plan: Path, inputs: dict[str, object]) -> Engine:
    model = rlxc.load(plan, threads=1)

    def run(beams: int) -> list[int]:
        request = inputs | {"num_beams": beams, "max_new_tokens": _NEW_TOKENS}
        return list(model.run(request)["tokens"][0, :-1].tolist())

    return run


def _whisper(plan: Path, compute_type: str) -> tuple[Engine, Engine]:
    """Both are told the language, since CTranslate2 detects it in a call of its own."""
    import ctranslate2

    features = samples.features(30)
    names = ["startoftranscript", "en", "transcribe", "notimestamps"]
    prompt = list(map(samples.tokenizer("whisper-tiny").token_to_id, map("<|{}|>".format, names)))
    folder = str(by_ctranslate2("whisper-tiny"))
    peer = ctranslate2.models.Whisper(folder, compute_type=compute_type, intra_threads=1)

    def run(beams: int) -> list[int]:
        view = ctranslate2.StorageView.from_array(features)
        return list(peer.generate(view, [prompt], beam_size=beams)[0].sequences_ids[0])

    return _ours(plan, {"input_features": features, "decoder_input_ids": [prompt]}), run


def _t5(plan: Path, compute_type: str) -> tuple[Engine, Engine]:
    import ctranslate2

    tokenizer = samples.tokenizer("t5-small")
    source = samples.translations([samples.PASSAGE])["input_ids"]
    pieces = [tokenizer.id_to_token(token) for token in source[0]]
    folder = str(by_ctranslate2("t5-small"))
    peer = ctranslate2.Translator(folder, compute_type=compute_type, intra_threads=1)

    def run(beams: int) -> list[int]:
        (result,) = peer.translate_batch([pieces], beam_size=beams, max_decoding_length=_NEW_TOKENS)
        return [tokenizer.token_to_id(piece) for piece in result.hypotheses[0]]

    return _ours(plan, {"input_ids": source}), run


def time_search(name: str, plan: Path, weights: str, beams: int, rounds: int) -> Timing:
    add_packages()
    ours, peer = (_whisper if name == "whisper-tiny" else _t5)(plan, COMPUTE_TYPES[weights])
    tokens = ours(beams), peer(beams)
    times = median_seconds({"ours": partial(ours, beams), "peer": partial(peer, beams)}, rounds)
    return Timing(name, weights, beams, times["ours"], times["peer"], *tokens)


def measure(name: str, scratch: Path, rounds: int) -> Iterator[Timing]:
    for weights in ("f32", "int8"):
        plan = scratch / f"{weights}.plan"
        rlxc.compile(by_optimum(name), plan, generate=True, weights=weights, cache=False)
        for beams in (1, 5):
            yield time_search(name, plan, weights, beams, rounds)


def report(timing: Timing) -> None:
    counts = f"{len(timing.our_tokens)} tokens and {len(timing.peer_tokens)}"
    if timing.our_tokens == timing.peer_tokens:
        counts = f"the same {len(timing.our_tokens)} tokens"
    print(
        f"  {timing.weights:5}{timing.search}  {1e3 * timing.ours:5.0f} ms, "
        f"{timing.ours / timing.peer:.2f} of CTranslate2's {1e3 * timing.peer:.0f} ms; {counts}"
        f"{'' if timing.meets_target() else '  TOO SLOW'}"
    )


def check(name: str, scratch: Path, rounds: int) -> bool:
    passed = True
    for timing in measure(name, scratch, rounds):
        report(timing)
        passed &= timing.meets_target()
    return passed
