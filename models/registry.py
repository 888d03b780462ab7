"""Every model by name, and the making of those that the cache lacks."""

import argparse
import importlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from models.cache import ModelFolder, cache_root, save_arrays


@dataclass(frozen=True)
class Recipe:
    """A function of `models.recipes`: it writes a model to a path and returns sets of inputs.

    It is named rather than imported so that PyTorch loads only for a model that needs it.
    """

    module: str
    function: str
    options: dict[str, object] = field(default_factory=dict)


BENCHMARK_MODELS = ["resnet50", "mobilenet_v2", "vit_b_16", "minilm", "gpt2_prefill", "lstm"]
BENCHMARK_LOOPS = [
    "scan_linear",
    "scan_rnn",
    "while_decay",
    "softmax_rows",
    "softmax_channels",
    "topk",
    "cumsum",
    "reduce_split",
]
SMALL_BODIES = ["scan_state_space", "scan_viterbi", "scan_kalman"]
OTHER_CLASSIFIERS = [
    "efficientnet_b0",
    "convnext_tiny",
    "densenet121",
    "regnet_y_400mf",
    "squeezenet1_1",
]

_DYNAMO: dict[str, object] = {"dynamo": True}
_DYNAMO_RECIPES = {
    "resnet50_dynamo": Recipe("vision", "resnet50", _DYNAMO),
    "mobilenet_v2_dynamo": Recipe(
        "vision", "seeded_classifier", {"name": "mobilenet_v2", **_DYNAMO}
    ),
    "vit_b_16_dynamo": Recipe("vision", "vit_b_16", _DYNAMO),
    "gpt2_prefill_dynamo": Recipe("text", "gpt2_prefill", _DYNAMO),
}
_PUBLISHED_RECIPES = {
    "magika": Recipe("documents", "magika"),
    "rapidocr_detector": Recipe("documents", "rapidocr_detector"),
    "rapidocr_classifier": Recipe("documents", "rapidocr_classifier"),
    "rapidocr_recognizer": Recipe("documents", "rapidocr_recognizer"),
    "silero_vad": Recipe("speech", "silero_vad"),
    "piper": Recipe("speech", "piper"),
    "kokoro": Recipe("speech", "kokoro"),
    "whisper_encoder": Recipe("speech", "whisper_encoder"),
    "detr": Recipe("vision", "detr"),
    "wav2vec2": Recipe("speech", "wav2vec2"),
}
_COVERAGE_RECIPES = {
    "random_forest": Recipe("classical", "random_forest"),
    "whisper_decoder": Recipe("speech", "whisper_decoder"),
    "t5_encoder": Recipe("text", "t5_encoder"),
    "t5_decoder": Recipe("text", "t5_decoder"),
    "bert_base": Recipe("text", "bert_base"),
    "gpt2_with_past": Recipe("text", "decoder_with_past", {"name": "openai-community/gpt2"}),
    "smollm2_with_past": Recipe(
        "text", "decoder_with_past", {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    ),
    "dinov2": Recipe("vision", "dinov2"),
    "ssdlite": Recipe("vision", "ssdlite"),
}
_INT8_RECIPES = {
    "minilm_int8": Recipe("quantized", "minilm_int8"),
    "resnet50_int8": Recipe("quantized", "calibrated", {"name": "resnet50"}),
    "mobilenet_v2_int8": Recipe("quantized", "calibrated", {"name": "mobilenet_v2"}),
}

# The model that each int8 one was quantized from.
FLOAT_ORIGINALS = {name: name.removesuffix("_int8") for name in _INT8_RECIPES}

RECIPES = {
    "resnet50": Recipe("vision", "resnet50"),
    "mobilenet_v2": Recipe("vision", "seeded_classifier", {"name": "mobilenet_v2"}),
    "vit_b_16": Recipe("vision", "vit_b_16"),
    "minilm": Recipe("text", "minilm"),
    "gpt2_prefill": Recipe("text", "gpt2_prefill"),
    "lstm": Recipe("classical", "lstm"),
    **{name: Recipe("graphs", name) for name in BENCHMARK_LOOPS + SMALL_BODIES},
    **{name: Recipe("vision", "seeded_classifier", {"name": name}) for name in OTHER_CLASSIFIERS},
    **_DYNAMO_RECIPES,
    **_PUBLISHED_RECIPES,
    **_COVERAGE_RECIPES,
    **_INT8_RECIPES,
}

GROUPS = {
    "models": BENCHMARK_MODELS,
    "published": list(_PUBLISHED_RECIPES),
    "loops": BENCHMARK_LOOPS,
    "bodies": SMALL_BODIES,
    "classifiers": OTHER_CLASSIFIERS,
    "dynamo": list(_DYNAMO_RECIPES),
    "coverage": list(_COVERAGE_RECIPES),
    "int8": list(_INT8_RECIPES),
    "all": list(RECIPES),
}


def parse_names(parser: argparse.ArgumentParser, names: list[str]) -> list[str]:
    """Replaces groups by their members. A name that is neither is a usage error."""
    members = [member for name in names for member in GROUPS.get(name, [name])]
    for member in members:
        if member not in RECIPES:
            known = ", ".join([*GROUPS, *RECIPES])
            parser.error(f'no model or group is named "{member}"; choose from {known}')
    return list(dict.fromkeys(members))


def ensure(name: str) -> ModelFolder:
    """The model's folder, made first if the cache lacks it. It appears whole or not at all."""
    folder = ModelFolder(cache_root() / name)
    if folder.path.exists():
        return folder
    recipe = RECIPES[name]
    make = getattr(importlib.import_module(f"models.recipes.{recipe.module}"), recipe.function)
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root(), prefix=".partial-") as scratch:
        partial = ModelFolder(Path(scratch) / name)
        partial.path.mkdir()
        for index, inputs in enumerate(make(partial.model, **recipe.options)):
            save_arrays(partial.inputs(index), inputs)
        partial.path.rename(folder.path)
    return folder
