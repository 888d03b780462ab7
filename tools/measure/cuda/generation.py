"""Times a token of GPT-2 from `rlxc --generate`, beside the `generate` of transformers."""

import copy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.cache import Array, save_arrays
from models.recipes.exporters import export_torch
from tools.project.programs import Plan, call

NAME = "gpt2_generate"
_PROMPTS = [16, 880]
# The difference between two runs leaves out the prompt, and whatever else a run does once.
_FEW_TOKENS, _MANY_TOKENS = 8, 136
_ROUNDS = 3
# How far a drawn token's float32 logit may be below the greatest, in standard deviations.
_TOLERANCES = {"fp16": 0.05, "fp32": 0.001}


class _Decoder(torch.nn.Module):  # type: ignore[misc]
    """Gives a model the signature that Optimum would, which that machine may lack."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> Any:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        keys = torch.arange(attention_mask.shape[1])
        queries = torch.arange(input_ids.shape[1]) + past[0].shape[2]
        seen = (keys[None, :] <= queries[:, None]) & (attention_mask != 0)[:, None, None, :]
        logits = self.model(
            input_ids,
            attention_mask=torch.where(seen, 0.0, -1e4),
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        )[0]
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _export(model: Any, path: Path) -> None:
    config = model.config
    caches = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past = np.zeros((2, config.n_head, 3, config.n_embd // config.n_head), np.float32)
    inputs: dict[str, Array] = {
        "input_ids": np.ones((2, 4), np.int64),
        "attention_mask": np.ones((2, 7), np.int64),
        "position_ids": np.ones((2, 4), np.int64),
    }
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    for name in caches:
        inputs[f"past_key_values.{name}"] = past
        axes[f"past_key_values.{name}"] = {0: "batch", 2: "past"}
    outputs = ["logits", *(f"present.{name}" for name in caches)]
    export_torch(_Decoder(model), path, inputs, outputs, dynamic_axes=axes)


def _microseconds_a_token(seconds_for: Callable[[int], float]) -> float:
    gaps = [seconds_for(_MANY_TOKENS) - seconds_for(_FEW_TOKENS) for _ in range(_ROUNDS)]
    return 1e6 * statistics.median(gaps) / (_MANY_TOKENS - _FEW_TOKENS)


def _request(plan: Plan, prompt: Any, count: int) -> Path:
    path = plan.path.with_suffix(".inputs.npz")
    save_arrays(path, {"input_ids": prompt.cpu().numpy(), "max_new_tokens": np.array(count)})
    return path


def _time_plan(plan: Plan, prompt: Any) -> float:
    def seconds_for(count: int) -> float:
        return float(plan.bench(_request(plan, prompt, count), 1, 0.3)["median_ms"]) / 1000

    return _microseconds_a_token(seconds_for)


def _time_transformers(model: Any, prompt: Any) -> float:
    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        mask = torch.ones_like(prompt)
        model.generate(prompt, attention_mask=mask, max_new_tokens=count, do_sample=False).cpu()
        return time.perf_counter() - start

    return _microseconds_a_token(seconds_for)


def _worst_choice(model: Any, plan: Plan, prompt: Any) -> float:
    """Rounding may break a near tie the other way, so each token is judged given those before."""
    drawn = plan.run(_request(plan, prompt, _MANY_TOKENS))["tokens"]
    tokens = torch.from_numpy(drawn).to(prompt.device)
    logits = model(torch.cat([prompt, tokens], 1)).logits[0, prompt.shape[1] - 1 : -1]
    chosen = logits.gather(1, tokens.T)[:, 0]
    return float(((logits.max(1).values - chosen) / logits.std(1)).max())


def compare(folder: Path, target: str = "cuda", **sizes: int) -> bool:
    """Prints a line for each precision and prompt. `sizes` change those of GPT2Config."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    # With smaller weights, the tied table makes the model repeat its last token.
    model = GPT2LMHeadModel(GPT2Config(initializer_range=0.05, **sizes)).eval()
    model.generation_config.eos_token_id = None
    source = folder / f"{NAME}.onnx"
    if not source.exists():
        _export(model, source)
    model.to(target)
    passes = True
    for precision in _TOLERANCES if target == "cuda" else ["fp32"]:
        plan = Plan(folder / f"{NAME}.{precision}.plan")
        flags = ["--target", "cuda", "--precision", precision] if target == "cuda" else []
        call("rlxc", source, "-o", plan.path, "--generate", *flags)
        peer = copy.deepcopy(model).half() if precision == "fp16" else model
        for length in _PROMPTS:
            prompt = torch.randint(model.config.vocab_size, (1, length), device=target)
            error = _worst_choice(model, plan, prompt)
            is_right = error <= _TOLERANCES[precision]
            passes &= is_right
            print(
                f"{NAME} {precision}, a token after a prompt of {length}:"
                f" rlx {_time_plan(plan, prompt):.1f},"
                f" transformers {_time_transformers(peer, prompt):.1f};"
                f" error {error:.1e}{'' if is_right else ' WRONG'}",
                flush=True,
            )
    return passes
