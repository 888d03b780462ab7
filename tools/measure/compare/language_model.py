"""A language model whose plans are measured, and the measures that its checks share."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import rlxc
from models.cache import Array, Arrays, ModelFolder, save_arrays
from models.registry import ensure
from tools.project.programs import Plan, call

MODELS = {
    "gpt2_with_past": "openai-community/gpt2",
    "smollm2_with_past": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
TIMED_TOKENS = 24
# English that every Python has: sections of the language reference.
PASSAGES = ["objects", "naming", "execmodel", "exceptions", "import", "customization"]
# With six passages, chance moves a 4-bit format's perplexity by about 1%.
PASSAGES += ["specialnames", "types", "compound", "formatstrings", "string-methods", "typesseq"]
PASSAGE_TOKENS = 256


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
            return dict(sample) | step_inputs(tokens, 0)


def step_inputs(tokens: list[int], past: int) -> dict[str, Array]:
    end = past + len(tokens)
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(past, end)[None],
    }


def perplexity_of(subject: Subject, logits_of: Callable[[list[int]], Array]) -> float:
    losses = []
    for topic in PASSAGES:
        tokens = subject.text(topic, PASSAGE_TOKENS)
        logits = logits_of(tokens)[:-1]
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(logits)), tokens[1:]]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - chosen)
    return float(np.exp(np.concatenate(losses).mean()))


def perplexity(subject: Subject, weights: str) -> float:
    plan = subject.compile("--weights", weights, "--output", "logits")
    return perplexity_of(
        subject, lambda tokens: subject.run(plan, subject.first_step(tokens))["logits"][0]
    )


def medians_of(measures: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Takes every measure in each round, since a shared host's memory changes speed."""
    os.sync()  # Writing the plans back to disk would take bandwidth.
    taken = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in taken) for name in measures}


def median_gap(generate: Callable[[Callable[[Any], bool]], object]) -> float:
    """The milliseconds from one token to the next."""
    times = []

    def note(_token: Any) -> bool:
        times.append(time.perf_counter())
        return True

    generate(note)
    return 1e3 * statistics.median(np.diff(times).tolist())


def our_milliseconds(model: rlxc.Model, *prompts: list[int]) -> float:
    def generate(note: Callable[[Any], bool]) -> None:
        model.set_hook("token", note)
        model.run({"input_ids": list(prompts), "max_new_tokens": TIMED_TOKENS})

    return median_gap(generate)
