"""Language models, on tokenized English."""

from pathlib import Path
from typing import Any

import numpy as np

from models.cache import Array, Arrays
from models.recipes.exporters import copy_published, export_optimum, export_torch
from models.recipes.stepping import decoder_steps, encoder_states

_PASSAGE = (
    "The ferry left the harbour before dawn, carrying timber, letters and a crate of oranges. "
    "By noon the wind had turned, and the pilot chose the longer channel behind the islands. "
    "Nobody on board minded, because the cook had promised soup and the view was worth an hour. "
)


def _tokens(name: str, lengths: list[int]) -> tuple[Array, Array]:
    """Token ids and their attention mask: one row for each length, padded on the right."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    ids = np.zeros((len(lengths), max(lengths)), np.int64)
    mask = np.zeros_like(ids)
    for row, length in enumerate(lengths):
        ids[row, :length] = tokenizer(_PASSAGE * 4, truncation=True, max_length=length).input_ids
        mask[row, :length] = 1
    return ids, mask


def _masked_inputs(name: str, lengths: list[int]) -> Arrays:
    ids, mask = _tokens(name, lengths)
    return {"input_ids": ids, "attention_mask": mask}


def _bert_inputs(name: str) -> list[Arrays]:
    batches = [_masked_inputs(name, lengths) for lengths in ([128], [23, 9, 17], [2])]
    return [{**batch, "token_type_ids": np.zeros_like(batch["input_ids"])} for batch in batches]


def minilm(path: Path) -> list[Arrays]:
    copy_published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", path)
    return _bert_inputs("sentence-transformers/all-MiniLM-L6-v2")


def bert_base(path: Path) -> list[Arrays]:
    name = "google-bert/bert-base-uncased"
    export_optimum(name, "feature-extraction", path)
    return _bert_inputs(name)


def gpt2_prefill(path: Path, dynamo: bool = False) -> list[Arrays]:
    import torch
    from transformers import AutoModelForCausalLM

    name = "openai-community/gpt2"

    class Prefill(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(name)

        def forward(self, input_ids: Any) -> Any:
            # Given a four-dimensional mask, transformers skips its own, which tracing can't follow.
            positions = torch.arange(input_ids.shape[1])
            future = positions[None, :] > positions[:, None]
            mask = torch.where(future, torch.finfo(torch.float32).min, 0.0)[None, None]
            return self.model(input_ids, attention_mask=mask, use_cache=False).logits

    inputs: list[Arrays] = [{"input_ids": _tokens(name, rows)[0]} for rows in ([64], [11, 11])]
    axes = {"input_ids": {0: "batch", 1: "sequence"}}
    # torch.export would fix a dimension whose example is 1.
    export_torch(Prefill(), path, inputs[1], ["logits"], dynamo=dynamo, dynamic_axes=axes)
    return inputs


def decoder_with_past(path: Path, name: str) -> list[Arrays]:
    export_optimum(name, "text-generation-with-past", path)
    return decoder_steps(path, _tokens(name, [16])[0], {})


_T5 = "google-t5/t5-small"


def t5_encoder(path: Path) -> list[Arrays]:
    export_optimum(_T5, "text2text-generation", path, "encoder_model.onnx")
    return [_masked_inputs(_T5, [48]), _masked_inputs(_T5, [19, 7])]


def t5_decoder(path: Path) -> list[Arrays]:
    export_optimum(_T5, "text2text-generation-with-past", path, "decoder_model_merged.onnx")
    context = {
        "encoder_hidden_states": encoder_states("t5_encoder"),
        "encoder_attention_mask": _tokens(_T5, [48])[1],
    }
    return decoder_steps(path, np.zeros((1, 1), np.int64), context)
