"""Times a token of GPT-2 from `rlxc --generate`, beside transformers and the card's bandwidth."""

import copy
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rlxc
from models.cache import Array
from models.recipes.exporters import export_torch
from tools.measure.cuda.kernels import print_kernels
from tools.measure.cuda.results import Result
from tools.project.programs import Plan, call

NAME = "gpt2_generate"
_PROMPTS = [(1, 16), (1, 880), (4, 16)]
# The difference between two runs leaves out the prompt, and whatever else a run does once.
_FEW_TOKENS, _MANY_TOKENS = 8, 136
_ROUNDS = 7
# The flags, and how far a drawn token's float32 logit may be below the greatest, in deviations.
_FORMS = {
    "fp16": (["--precision", "fp16"], 0.05),
    "int8": (["--precision", "fp16", "--weights", "int8"], 0.3),
    "fp32": ([], 0.001),
}

Generate = Callable[[int], Any]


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


def _model() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    # With smaller weights, the tied table makes the model repeat its last token.
    model = GPT2LMHeadModel(GPT2Config(initializer_range=0.05)).eval()
    model.generation_config.eos_token_id = None
    return model


def _plan(folder: Path, form: str) -> Plan:
    return Plan(folder / f"{NAME}.{form}.plan")


def prepare(folder: Path) -> None:
    """Exports the model and compiles its plans, unless the folder has them."""
    source = folder / f"{NAME}.onnx"
    if not source.exists():
        _export(_model(), source)

    def compile_plan(form: str) -> None:
        if not (path := _plan(folder, form).path).exists():
            call("rlxc", source, "-o", path, "--generate", "--target", "cuda", *_FORMS[form][0])

    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_plan, _FORMS))


def _seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _microseconds_a_token(generate: Generate, rounds: int) -> float:
    def gap() -> float:
        return _seconds(lambda: generate(_MANY_TOKENS)) - _seconds(lambda: generate(_FEW_TOKENS))

    return 1e6 * statistics.median(gap() for _ in range(rounds)) / (_MANY_TOKENS - _FEW_TOKENS)


def _bytes_a_microsecond() -> float:
    """Of a copy within the device, read and written."""
    source = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    seconds = min(_seconds(lambda: target.copy_(source)) for _ in range(_ROUNDS))
    return float(2 * source.nbytes / seconds / 1e6)


def _of_plan(plan: rlxc.Model, prompt: Any) -> Generate:
    tokens = prompt.cpu().numpy()
    return lambda count: plan.run({"input_ids": tokens, "max_new_tokens": count})["tokens"]


def _of_transformers(model: Any, prompt: Any) -> Generate:
    options = {"attention_mask": torch.ones_like(prompt), "do_sample": False}
    return lambda count: model.generate(prompt, max_new_tokens=count, **options)


def _worst_choice(model: Any, prompt: Any, drawn: Array) -> float:
    """Rounding may break a near tie the other way, so each token is judged given those before."""
    tokens = torch.from_numpy(drawn).to(prompt.device)
    logits = model(torch.cat([prompt, tokens], 1)).logits[:, prompt.shape[1] - 1 : -1]
    chosen = logits.gather(2, tokens[..., None])[..., 0]
    return float(((logits.max(2).values - chosen) / logits.std(2)).max())


def compare(folder: Path, shows_kernels: bool, found: list[Result]) -> bool:
    """Adds a result for each form of the plan and each prompt. `prepare` must have run."""
    model = _model().cuda()
    prompts = [torch.randint(model.config.vocab_size, shape, device="cuda") for shape in _PROMPTS]
    bandwidth = _bytes_a_microsecond()
    print(f"{NAME}: a copy moves {bandwidth / 1e3:.0f} GB/s")
    passes = True
    for form, (_, tolerance) in _FORMS.items():
        plan = rlxc.load(_plan(folder, form).path)
        reading = _plan(folder, form).inspect()["weight_bytes"] / bandwidth
        for prompt in prompts:
            generate = _of_plan(plan, prompt)
            error = _worst_choice(model, prompt, generate(_MANY_TOKENS))
            passes &= error <= tolerance
            times = {"rlx": _microseconds_a_token(generate, _ROUNDS)}
            if form == "fp16" and prompt is prompts[0]:
                peer = _of_transformers(copy.deepcopy(model).half(), prompt)
                peer(_FEW_TOKENS)
                times["transformers"] = _microseconds_a_token(peer, 3)
            share = reading / times["rlx"]
            found.append(Result(NAME, form, times, error, share, list(prompt.shape)))
            print(
                f"{NAME} {form}, a token after a prompt of {list(prompt.shape)}:",
                ", ".join(f"{engine} {taken:.1f}" for engine, taken in times.items()) + ";",
                f"its weights at {share:.0%} of copy bandwidth;",
                f"error {error:.1e}{'' if error <= tolerance else ' WRONG'}",
                flush=True,
            )
        if shows_kernels:
            # A callback takes the step out of the WHILE node, into which a profiler can't see.
            plan.set_hook("token", lambda _: True)
            print_kernels(partial(_of_plan(plan, prompts[0]), _MANY_TOKENS), _MANY_TOKENS)
    return passes
