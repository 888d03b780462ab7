"""A folder's plan must give the tokens of `transformers`, greedy and with five beams."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rlxc
from models.cache import Array
from tools.measure.folders import samples
from tools.measure.folders.exports import REPOSITORIES, by_genai, by_optimum

_NEW_TOKENS = {"smollm2": 24, "whisper-tiny": 100, "t5-small": 100}


@dataclass(frozen=True)
class Case:
    label: str
    request: dict[str, Array | int]
    rows: list[list[int]]  # Each up to its end token.


def _batches(name: str) -> dict[str, dict[str, Array]]:
    if name == "whisper-tiny":
        return {
            "one clip": {"input_features": samples.features(30)},
            "two clips": {"input_features": samples.features(3, 8)},
        }
    if name == "t5-small":
        return {
            "one text": samples.translations([samples.PASSAGE]),
            "a padded batch": samples.translations(["Good morning.", *samples.SENTENCES[:2]]),
        }
    return {
        "one prompt": samples.questions(["Why is the sky blue?"]),
        "a padded batch": samples.questions(["Hi!", "What is the capital of France?"]),
    }


def reference_cases(name: str, threads: int) -> Iterator[Case]:
    import torch
    import transformers

    torch.set_num_threads(threads)
    config = transformers.AutoConfig.from_pretrained(REPOSITORIES[name])
    kind = getattr(transformers, config.architectures[0])
    model = kind.from_pretrained(REPOSITORIES[name], dtype=torch.float32)
    end = model.generation_config.eos_token_id
    for label, batch in _batches(name).items():
        for beams in (1, 5):
            search = {"num_beams": beams, "max_new_tokens": _NEW_TOKENS[name]}
            tensors = {key: torch.from_numpy(array) for key, array in batch.items()}
            drawn = model.generate(**tensors, **search, return_dict_in_generate=True)
            rows = drawn.sequences.tolist()
            if name == "whisper-tiny":
                prompt = rows[0].index(model.generation_config.no_timestamps_token_id) + 1
            else:
                prompt = 1 if config.is_encoder_decoder else batch["input_ids"].shape[1]
            rows = [row[prompt:] for row in rows]
            rows = [row[: row.index(end) + 1] if end in row else row for row in rows]
            yield Case(f"{label}, {'beam 5' if beams > 1 else 'greedy'}", {**batch, **search}, rows)


def agrees(model: rlxc.Model, case: Case) -> bool:
    width = max(map(len, case.rows))
    expected = [row + row[-1:] * (width - len(row)) for row in case.rows]
    ours = model.run(case.request)["tokens"]
    is_equal = np.array_equal(ours, expected)
    verdict = "equal" if is_equal else "DIFFER from"
    print(f"    {case.label}: {sum(map(len, case.rows))} tokens {verdict} those of transformers")
    if not is_equal:
        print(f"      ours:   {ours.tolist()}\n      theirs: {expected}")
    return is_equal


def check(name: str, scratch: Path, threads: int) -> bool:
    cases = list(reference_cases(name, threads))
    verdicts = []
    folders = {"Optimum's folder": by_optimum(name)}
    if name == "smollm2":
        folders["onnxruntime-genai's folder"] = by_genai(name)
    for label, folder in folders.items():
        print(f"  {label}")
        model = rlxc.compile(folder, scratch / "plan", generate=True, threads=threads, cache=False)
        verdicts += [agrees(model, case) for case in cases]
    return all(verdicts)
