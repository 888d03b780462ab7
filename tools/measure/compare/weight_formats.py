"""What each format of --weights costs and gains on a Llama model, beside llama.cpp's like it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import rlxc
from tools.measure.compare import language_model, llama_cpp_peer
from tools.measure.compare.language_model import Subject
from tools.measure.compare.llama_cpp_peer import LlamaCpp

MODEL = "smollm2_with_past"
PEER_FORMATS = ["Q8_0", "Q4_K_M"]
PROMPT_TOKENS = 512
BATCH = 8
BATCH_PROMPT_TOKENS = 16


@dataclass(frozen=True)
class Format:
    """Rates are tokens a second. The peer's are taken only for a prompt."""

    weight_bytes: int
    perplexity: float
    prompt: float
    alone: float | None
    batch: float | None


def _prompt_rate(read: Callable[[list[int]], object], tokens: list[int]) -> float:
    read(tokens[:BATCH_PROMPT_TOKENS])  # Maps the weights.
    start = time.perf_counter()
    read(tokens)
    return len(tokens) / (time.perf_counter() - start)


def _read(model: rlxc.Model, tokens: list[int]) -> None:
    model.reset_state()
    model.run({"input_ids": [tokens], "max_new_tokens": 1})


def _decoding_rate(model: rlxc.Model, tokens: list[int], rows: int) -> float:
    length = BATCH_PROMPT_TOKENS
    prompts = [tokens[row * length : (row + 1) * length] for row in range(rows)]
    return 1e3 * rows / language_model.our_milliseconds(model, *prompts)


def measure(subject: Subject, formats: list[str], rounds: int) -> dict[str, Format]:
    """By the names of our formats, and then of the peer's."""
    tokens = subject.text("customization", PROMPT_TOKENS)
    sizes, perplexities = {}, {}
    meters: dict[str, Callable[[], float]] = {}
    for name in formats:
        perplexities[name] = language_model.perplexity(subject, name)
        plan = subject.compile("--generate", "--weights", name)
        sizes[name] = plan.inspect()["weight_bytes"]
        model = rlxc.load(plan.path, threads=subject.threads)
        meters[f"prompt {name}"] = partial(_prompt_rate, partial(_read, model), tokens)
        meters[f"rows {name} 1"] = partial(_decoding_rate, model, tokens, 1)
        meters[f"rows {name} {BATCH}"] = partial(_decoding_rate, model, tokens, BATCH)
    repository = language_model.MODELS[subject.name]
    for name, path in llama_cpp_peer.convert(repository, PEER_FORMATS, subject.scratch).items():
        scorer = LlamaCpp(path, subject.threads, language_model.PASSAGE_TOKENS, every_logit=True)
        perplexities[name] = language_model.perplexity_of(subject, scorer.logits)
        peer = LlamaCpp(path, subject.threads, PROMPT_TOKENS)
        sizes[name] = peer.weight_bytes()
        meters[f"prompt {name}"] = partial(_prompt_rate, peer.read, tokens)
    # Rates that are compared are taken one after the other.
    rates = language_model.medians_of(dict(sorted(meters.items())), rounds)
    return {
        name: Format(
            size,
            perplexities[name],
            rates[f"prompt {name}"],
            rates.get(f"rows {name} 1"),
            rates.get(f"rows {name} {BATCH}"),
        )
        for name, size in sizes.items()
    }


def goals(formats: dict[str, Format]) -> list[tuple[str, float, float]]:
    """What is compared, its ratio, and the least that the ratio should be."""
    floats, int8, int4 = formats["f32"], formats["int8"], formats["int4"]
    peer8, peer4 = formats["Q8_0"], formats["Q4_K_M"]
    assert int8.batch and int8.alone
    return [
        ("int8's prompt rate over f32's", int8.prompt / floats.prompt, 1.3),
        ("int8's prompt rate over Q8_0's", int8.prompt / peer8.prompt, 1),
        (f"int8's rate for {BATCH} rows over that for one", int8.batch / int8.alone, 3),
        ("Q4_K_M's perplexity over int4's", peer4.perplexity / int4.perplexity, 1),
        ("Q4_K_M's size over int4's", peer4.weight_bytes / int4.weight_bytes, 1),
        ("f32's perplexity over int4's", floats.perplexity / int4.perplexity, 1 / 1.1),
    ]


def check_formats(subject: Subject, rounds: int) -> bool:
    print(f"  beside {llama_cpp_peer.version()}")
    formats = measure(subject, ["f32", "int8", "int4"], rounds)
    for name, row in formats.items():
        decoding = f", {row.alone:.0f} alone, {row.batch:.0f} in a batch" if row.batch else ""
        print(
            f"  {name:7}{row.weight_bytes / 1e6:6.1f} MB, perplexity {row.perplexity:.3f}; "
            f"tokens a second: {row.prompt:.0f} in a prompt{decoding}"
        )
    for label, ratio, least in goals(formats):
        print(f"  {label}: {ratio:.3f}" + ("" if ratio >= least else f", BELOW {least:.3g}"))
    return all(ratio >= least for _, ratio, least in goals(formats))
