"""Checks and times plans from `rlxc --generate` on real language models."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rlxc
from models.cache import Array
from tools.measure.compare import limits, weight_formats
from tools.measure.compare.language_model import (
    MODELS,
    TIMED_TOKENS,
    Subject,
    median_gap,
    medians_of,
    our_milliseconds,
    perplexity,
    step_inputs,
)
from tools.measure.compare.reference import OnnxRuntime
from tools.measure.folders.checks import check_folder
from tools.measure.folders.exports import REPOSITORIES

FORMATS = ["f32", "f16", "int8", "int4"]
PROMPTS = [
    "The ferry left the harbour before dawn, carrying timber, letters and",
    "Gravity is",
    "Here is a simple recipe for bread.",
]
GREEDY_TOKENS = 64
LONG_CONTEXT = 1000
# For the peer's threads to go idle, and for the system to take back the memory that it freed.
SETTLING_SECONDS = 2


def check_tokens(subject: Subject) -> bool:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(subject.threads)
    reference = AutoModelForCausalLM.from_pretrained(MODELS[subject.name], dtype=torch.float32)
    reference.generation_config.eos_token_id = None
    plan = subject.compile("--generate")
    verdicts = []
    for label, prompts in (("one prompt", PROMPTS[:1]), ("a left-padded batch", PROMPTS)):
        batch = subject.tokenizer(prompts, padding=True, return_tensors="pt")
        drawn = reference.generate(**batch, max_new_tokens=GREEDY_TOKENS, do_sample=False)
        expected = drawn[:, batch.input_ids.shape[1] :].numpy()
        inputs = {name: batch[name].numpy() for name in ("input_ids", "attention_mask")}
        ours = subject.run(plan, inputs | {"max_new_tokens": np.array(GREEDY_TOKENS)})["tokens"]
        verdicts.append(np.array_equal(ours, expected))
        verdict = "equal" if verdicts[-1] else "DIFFER from"
        print(f"  {label}: {expected.shape[1]} greedy tokens {verdict} those of transformers")
    return all(verdicts)


def peer_milliseconds(peer: OnnxRuntime, first_step: dict[str, Array]) -> float:
    def generate(note: Callable[[Any], bool]) -> None:
        inputs = first_step
        for _ in range(TIMED_TOKENS):
            outputs = peer.outputs(inputs)
            token = int(outputs.pop("logits")[0, -1].argmax())
            note(token)
            caches = {name.replace("present", "past_key_values"): outputs[name] for name in outputs}
            inputs = caches | step_inputs([token], inputs["attention_mask"].shape[1])

    return median_gap(generate)


@dataclass(frozen=True)
class Speed:
    """Times are milliseconds a token, at a context of a few tokens and of LONG_CONTEXT."""

    weight_bytes: int
    short: float
    long: float


@dataclass(frozen=True)
class Speeds:
    ours: dict[str, Speed]  # By the weights' format.
    peer: float  # At LONG_CONTEXT.
    bytes_per_second: float

    def bandwidth_share(self, weights: str) -> float:
        speed = self.ours[weights]
        return speed.weight_bytes / speed.short * 1e3 / self.bytes_per_second


def measure_speed(subject: Subject, formats: list[str], rounds: int) -> Speeds:
    prompt = subject.text("customization", LONG_CONTEXT - TIMED_TOKENS // 2)
    peer = OnnxRuntime(subject.folder.model, subject.threads)

    def time_peer() -> float:
        milliseconds = peer_milliseconds(peer, subject.first_step(prompt))
        time.sleep(SETTLING_SECONDS)
        return milliseconds

    measures: dict[str, Callable[[], float]] = {
        "peer": time_peer,
        "bandwidth": limits.bandwidth_meter(subject.threads),
    }
    sizes = {}
    for weights in formats:
        plan = subject.compile("--generate", "--weights", weights)
        sizes[weights] = plan.inspect()["weight_bytes"]
        model = rlxc.load(plan.path, threads=subject.threads)
        measures[f"{weights} short"] = partial(our_milliseconds, model, prompt[:4])
        measures[f"{weights} long"] = partial(our_milliseconds, model, prompt)
    medians = medians_of(measures, rounds)
    ours = {
        weights: Speed(size, medians[f"{weights} short"], medians[f"{weights} long"])
        for weights, size in sizes.items()
    }
    return Speeds(ours, medians["peer"], medians["bandwidth"])


def _print_speeds(speeds: Speeds) -> None:
    print(
        f"  memory {speeds.bytes_per_second / 1e9:.1f} GB/s; "
        f"ONNX Runtime {speeds.peer:.2f} ms a token at 1,000"
    )
    for weights, speed in speeds.ours.items():
        print(
            f"  {weights:5}{speed.weight_bytes / 1e6:5.0f} MB  {speed.short:.2f} ms a token, "
            f"{speeds.bandwidth_share(weights):.0%} of the bandwidth; "
            f"{speed.long:.2f} ms at 1,000, {speeds.peer / speed.long:.2f} times ONNX Runtime"
        )


def main() -> int:
    parts = ["tokens", "perplexity", "speed", "formats", "examples"]
    models = [*MODELS, *REPOSITORIES]
    parser = argparse.ArgumentParser(prog="tools/dev check-generation", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--weights", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7, help="of timing")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    passed = True
    for name in options.models:
        print(name)
        with tempfile.TemporaryDirectory() as scratch:
            if name in REPOSITORIES:
                passed &= check_folder(
                    name, options.only, Path(scratch), options.threads, options.rounds
                )
                continue
            subject = Subject(name, Path(scratch), options.threads)
            if "tokens" in options.only:
                passed &= check_tokens(subject)
            if "perplexity" in options.only:
                for weights in options.weights:
                    print(f"  {weights:5} perplexity {perplexity(subject, weights):.3f}")
            if "speed" in options.only:
                _print_speeds(measure_speed(subject, options.weights, options.rounds))
            if "formats" in options.only and name == weight_formats.MODEL:
                passed &= weight_formats.check_formats(subject, options.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
