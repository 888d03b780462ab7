"""Makes exports/ again: tiny seeded models as Optimum exports them, and what `transformers` draws.

It needs the peers' Python, which `tools/dev models` installs:

    ~/.cache/rlxc/peers/bin/python tests/end_to_end/generation/make_exports.py [NAME...]

Each archive holds Optimum's folder and a cases.json. A case has the plan's `inputs`, the `tokens`
of each row up to its end token, and the `changes` to generation_config.json that it needs.
"""

import copy
import itertools
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

EXPORTS = Path(__file__).with_name("exports")
VOCABULARY = 53
WIDTH = 32
PAD, START, END = 0, 1, 2
SPECIAL = {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
NEW_TOKENS = 24
BANDS, FRAMES = 8, 40
LANGUAGES = {"<|en|>": 45, "<|de|>": 46, "<|fr|>": 47, "<|es|>": 48}
TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS = 49, 50, 52
BART_SIZES = {"vocab_size": VOCABULARY, "d_model": WIDTH} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 48))
}
# What the plan takes at run time goes by the same name in `transformers`.
REQUESTS = {
    "greedy": {"num_beams": 1},
    "beam 5": {"num_beams": 5, "length_penalty": 1.0},
    "beam 5, short": {"num_beams": 5, "length_penalty": 0.0},
    "beam 5, long": {"num_beams": 5, "length_penalty": 2.0},
    "beam 2, cut": {"num_beams": 2, "length_penalty": 0.6, "max_new_tokens": 6},
}


def llama():
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        **SPECIAL,
    )
    variants = {
        "two end tokens": {"eos_token_id": [END, 17]},
        "min_new_tokens": {"min_new_tokens": 15, "suppress_tokens": [3, 4, 5, 6, 7, 8]},
        "min_length": {"min_length": 24},
        "repetition": {"repetition_penalty": 1.7, "no_repeat_ngram_size": 2},
        "never stops early": {"early_stopping": "never", "length_penalty": 1.5},
    }
    return transformers.LlamaForCausalLM(config), {}, variants


def t5():
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=WIDTH,
        d_kv=8,
        d_ff=48,
        num_layers=2,
        num_heads=3,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=16,
        decoder_start_token_id=PAD,
        pad_token_id=PAD,
        eos_token_id=END,
    )
    variants = {
        "stops at once": {"early_stopping": True, "length_penalty": 2.0},
        "repetition": {"repetition_penalty": 1.5},
        "bad words": {"bad_words_ids": [[6], [34], [END]]},
        "renormalized": {"bad_words_ids": [[6], [34], [END]], "renormalize_logits": True},
    }
    return transformers.T5ForConditionalGeneration(config), {}, variants


def bart():
    config = transformers.BartConfig(
        max_position_embeddings=64, decoder_start_token_id=END, **BART_SIZES, **SPECIAL
    )
    settings = {
        "forced_bos_token_id": START,
        "forced_eos_token_id": END,
        "min_length": 6,
        "max_length": 22,
        "no_repeat_ngram_size": 3,
        "early_stopping": True,
        "num_beams": 4,
        "length_penalty": 2.0,
    }
    variants = {
        "no pair twice": {"no_repeat_ngram_size": 2, "min_length": 18},
        "suppressed after the forced token": {"begin_suppress_tokens": list(range(3, 40))},
    }
    model = transformers.BartForConditionalGeneration(config)
    model.final_logits_bias[0, END] = 3
    return model, settings, variants


def whisper():
    config = transformers.WhisperConfig(
        num_mel_bins=BANDS,
        max_source_positions=FRAMES // 2,
        max_target_positions=32,
        decoder_start_token_id=START,
        begin_suppress_tokens=None,
        pad_token_id=END,
        bos_token_id=END,
        eos_token_id=END,
        **BART_SIZES,
    )
    settings = {
        "max_length": 32,
        "is_multilingual": True,
        "lang_to_id": LANGUAGES,
        "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
        "no_timestamps_token_id": NO_TIMESTAMPS,
        "return_timestamps": False,
        "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
        "suppress_tokens": [START, 7, 8, 9, 20, TRANSLATE, TRANSCRIBE],
        "begin_suppress_tokens": [END, *range(10, 30)],
    }
    variants = {
        "language": {"language": "de"},
        "language and task": {"language": "<|fr|>", "task": "translate"},
        "task": {"task": "translate"},
        "no forced tokens": {"forced_decoder_ids": None},
        "forced language": {"forced_decoder_ids": [[1, 48], [2, TRANSLATE], [3, NO_TIMESTAMPS]]},
    }
    return transformers.WhisperForConditionalGeneration(config), settings, variants


TASKS = {
    llama: "text-generation-with-past",
    t5: "text2text-generation-with-past",
    bart: "text2text-generation-with-past",
    whisper: "automatic-speech-recognition-with-past",
}


def seed_weights(model, random):
    """Large enough that tokens depend on all before them, and coarse, so that they compress."""
    for name, weight in model.named_parameters():
        values = np.round(2 * random.standard_normal(weight.shape)) / 2
        if "norm" in name and name.endswith("weight"):
            # With gains of one sign, tied embeddings would make each token draw itself again.
            values = values / 8 + random.choice([-1, 1], weight.shape)
        elif "relative_attention_bias" in name or weight.shape[0] == VOCABULARY:
            values *= 2 if model.config.model_type == "t5" else 0.5
        elif name.endswith("Attention.q.weight"):
            values /= 16  # T5 doesn't scale its scores.
        elif weight.ndim == 1 or name.endswith("out_proj.weight"):
            values /= 8
        elif "embed_positions" not in name:
            values /= 4
        weight.data = torch.from_numpy(values.astype(np.float32))


def batches(model, random):
    """One row alone, and three of different lengths."""
    if model.config.model_type == "whisper":
        rows = np.round(4 * random.standard_normal((4, BANDS, FRAMES))) / 4
        rows += np.round(2 * random.standard_normal((4, BANDS, 1)))
        return {"one": {"input_features": rows[:1]}, "batch": {"input_features": rows[1:]}}
    mask = np.arange(11) < np.array([[11], [4], [8]])
    if not model.config.is_encoder_decoder:
        mask = mask[:, ::-1]
    ids = random.integers(END + 1, VOCABULARY, mask.shape) * mask
    return {
        "one": {"input_ids": random.integers(END + 1, VOCABULARY, (1, 7))},
        "batch": {"input_ids": ids, "attention_mask": mask.astype(np.int64)},
    }


def draw(model, batch, settings):
    model = copy.deepcopy(model)
    for name, value in settings.items():
        setattr(model.generation_config, name, value)
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    prompt = 1 if model.config.is_encoder_decoder else batch["input_ids"].shape[1]
    if model.config.model_type == "whisper":
        rows = model.generate(
            tensors["input_features"].to(model.dtype),
            return_dict_in_generate=True,
            force_unique_generate_call=True,
        ).sequences.tolist()
        prompt = rows[0].index(NO_TIMESTAMPS) + 1
    else:
        rows = model.generate(**tensors).tolist()
    ends = np.atleast_1d(model.generation_config.eos_token_id)
    rows = [row[prompt:] for row in rows]
    stops = [next((at + 1 for at, one in enumerate(row) if one in ends), None) for row in rows]
    return [row[:stop] for row, stop in zip(rows, stops, strict=True)]


def is_telling(model, batch):
    """Whether rows vary and end at different times, and each way to search gives other tokens."""
    length = {"max_new_tokens": NEW_TOKENS}
    rows = draw(model, batch, REQUESTS["greedy"] | length)
    if len(set(map(len, rows))) < 3 or min(map(len, rows)) < 4 or len(set().union(*rows)) < 12:
        return False
    searches = [draw(model, batch, REQUESTS[name] | length) for name in list(REQUESTS)[1:4]]
    return len({str(tokens) for tokens in [rows, *searches]}) == 4


def cases(model, inputs, variants):
    def case(name, batch, request, changes):
        tokens = draw(model, batch, changes | request)
        assert tokens == draw(exact, batch, changes | request), f"{name} hangs on a rounding"
        given = {key: array.tolist() for key, array in batch.items()} | request
        return {"name": name, "changes": changes, "inputs": given, "tokens": tokens}

    exact = copy.deepcopy(model).double()
    length = {"max_new_tokens": NEW_TOKENS}
    for (label, batch), (name, request) in itertools.product(inputs.items(), REQUESTS.items()):
        yield case(f"{label}, {name}", batch, length | request, {})
    if model.generation_config.max_length != transformers.GenerationConfig().max_length:
        yield case("batch, defaults", inputs["batch"], {}, {})
    # For `transformers`, a decoder's padding counts as tokens that have occurred.
    batch = inputs["batch" if model.config.is_encoder_decoder else "one"]
    for (name, changes), beams in itertools.product(variants.items(), (1, 5)):
        yield case(f"{name}, beam {beams}", batch, length | {"num_beams": beams}, changes)


def without_owner(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def make(recipe):
    model, settings, variants = recipe()
    model.eval().generation_config._from_model_config = False
    for name, value in settings.items():
        setattr(model.generation_config, name, value)
    for seed in range(200):
        random = np.random.default_rng(seed)
        seed_weights(model, random)
        inputs = batches(model, random)
        if is_telling(model, inputs["batch"]):
            break
    else:
        sys.exit(f"no seed makes a telling {recipe.__name__}")
    recorded = json.dumps(list(cases(model, inputs, variants)))
    with tempfile.TemporaryDirectory() as scratch:
        sizes = {"feature_size": BANDS, "nb_max_frames": FRAMES}
        onnx_export_from_model(model, scratch, task=TASKS[recipe], do_validation=False, **sizes)
        (Path(scratch) / "cases.json").write_text(recorded)
        with tarfile.open(EXPORTS / f"{recipe.__name__}.tar.xz", "w:xz") as archive:
            for file in sorted(Path(scratch).iterdir()):
                archive.add(file, file.name, filter=without_owner)
    print(f"{recipe.__name__}: seed {seed}", flush=True)


if __name__ == "__main__":
    for one in TASKS:
        if one.__name__ in (sys.argv[1:] or [one.__name__]):
            make(one)
