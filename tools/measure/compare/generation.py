"""Checks and times plans from `rlxc --generate` on real language models."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import rlxc
from models.cache import Array, Arrays, ModelFolder, save_arrays
from models.registry import ensure
from tools.measure.compare import limits
from tools.measure.compare.reference import OnnxRuntime
from tools.measure.folders.checks import check_folder
from tools.measure.folders.exports import REPOSITORIES
from tools.project.programs import Plan, call

MODELS = {
    "gpt2_with_past": "openai-community/gpt2",
    "smollm2_with_past": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
FORMATS = ["f32", "f16", "int8", "int4"]
PROMPTS = [
    "The ferry left the harbour before dawn, carrying timber, letters and",
    "Gravity is",
    "Here is a simple recipe for bread.",
]
GREEDY_TOKENS = 64
TIMED_TOKENS = 24
# English that every Python has: sections of the language reference.
PASSAGES = ["objects", "naming", "execmodel", "exceptions", "import", "customization"]
PASSAGE_TOKENS = 256
LONG_CONTEXT = 1000
# For the peer's threads to go idle, and for the system to take back the memory that it freed.
SETTLING_SECONDS = 2


class Subject:
    """One model, with its plans in a scratch folder."""

    def __init__(self, name: str, scratch: Path, threads: int) -> None:
        from transformers import AutoTokenizer

        self.name = name
        self.folder: ModelFolder = ensure(name)
        self.tokenizer = AutoTokenizer.from_pretrained(MODELS[name], padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.scratch = scratch
        self.threads = threads

    def compile(self, *flags: str) -> Plan:
        plan = Plan(self.scratch / "model.plan")
        call("rlxc", self.folder.model, "-o", plan.path, *flags)
        return plan

    def run(self, plan: Plan, inputs: Arrays) -> dict[str, Array]:
        path = self.scratch / "inputs.npz"
        save_arrays(path, inputs)
        return plan.run(path, "--threads", self.threads)

    def text(self, topic: str, length: int) -> list[int]:
        prose = " ".join(topics[topic].split())
        return list(self.tokenizer(prose, truncation=True, max_length=length).input_ids)

    def first_step(self, tokens: list[int]) -> dict[str, Array]:
        """The model's own inputs for these tokens, with empty caches."""
        with np.load(self.folder.inputs()) as sample:
            return dict(sample) | _step_inputs(tokens, 0)


def _step_inputs(tokens: list[int], past: int) -> dict[str, Array]:
    end = past + len(tokens)
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(past, end)[None],
    }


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


def perplexity(subject: Subject, weights: str) -> float:
    plan = subject.compile("--weights", weights, "--output", "logits")
    losses = []
    for topic in PASSAGES:
        tokens = subject.text(topic, PASSAGE_TOKENS)
        logits = subject.run(plan, subject.first_step(tokens))["logits"][0, :-1]
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(logits)), tokens[1:]]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - chosen)
    return float(np.exp(np.concatenate(losses).mean()))


def _median_gap(generate: Callable[[Callable[[Any], bool]], object]) -> float:
    """The milliseconds from one token to the next."""
    times = []

    def note(_token: Any) -> bool:
        times.append(time.perf_counter())
        return True

    generate(note)
    return 1e3 * statistics.median(np.diff(times).tolist())


def our_milliseconds(model: rlxc.Model, prompt: list[int]) -> float:
    def generate(note: Callable[[Any], bool]) -> None:
        model.set_hook("token", note)
        model.run({"input_ids": [prompt], "max_new_tokens": TIMED_TOKENS})

    return _median_gap(generate)


def peer_milliseconds(peer: OnnxRuntime, first_step: dict[str, Array]) -> float:
    def generate(note: Callable[[Any], bool]) -> None:
        inputs = first_step
        for _ in range(TIMED_TOKENS):
            outputs = peer.outputs(inputs)
            token = int(outputs.pop("logits")[0, -1].argmax())
            note(token)
            caches = {name.replace("present", "past_key_values"): outputs[name] for name in outputs}
            inputs = caches | _step_inputs([token], inputs["attention_mask"].shape[1])

    return _median_gap(generate)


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
    """Measures everything in each round, since a shared host's memory changes speed."""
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
    os.sync()  # Writing the plans back to disk would take bandwidth.
    taken = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    medians = {name: statistics.median(one[name] for one in taken) for name in measures}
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
    parts = ["tokens", "perplexity", "speed", "examples"]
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
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
