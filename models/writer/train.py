"""Trains the demo's character-level GRU, and writes it beside this file as one sampling loop.

It learns from the Python language reference that ships with Python (`pydoc_data`, PSF license).
"""

import re
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnx.parser
import torch
from torch import nn

from models.cache import Array, Arrays, save_arrays

_EMBEDDING = 32
_HIDDEN = 160
_STEPS = 1500
_BATCH = 48
_WINDOW = 64
_PROMPT = "The value of "

_GRAPH = f"""
<ir_version: 8, opset_import: ["" : 17, "ai.rlx" : 1]>
writer (int64 length, float temperature) => (uint8[characters] text) <int64[1] flat = {{-1}}> {{
  last_state, last_token, tokens = Loop <body = step (
      int64 trip, bool going, float[1,{_HIDDEN}] state, int64[1] token)
      => (bool again, float[1,{_HIDDEN}] next_state, int64[1] next_token, int64[1] kept) {{
    embedded = Gather(embedding, token)
    from_input = Gemm <transB = 1> (embedded, input_weight, input_bias)
    from_state = Gemm <transB = 1> (state, state_weight, state_bias)
    input_reset, input_update, input_new = Split <axis = 1> (from_input)
    state_reset, state_update, state_new = Split <axis = 1> (from_state)
    reset_sum = Add(input_reset, state_reset)
    reset = Sigmoid(reset_sum)
    update_sum = Add(input_update, state_update)
    update = Sigmoid(update_sum)
    remembered = Mul(reset, state_new)
    candidate_sum = Add(input_new, remembered)
    candidate = Tanh(candidate_sum)
    difference = Sub(state, candidate)
    retained = Mul(update, difference)
    next_state = Add(candidate, retained)
    logits = Gemm <transB = 1> (next_state, output_weight, output_bias)
    next_token = ai.rlx.Sample(logits, temperature)
    kept = Identity(next_token)
    again = Identity(going)
  }}> (length, "", first_state, first_token)
  row = Reshape(tokens, flat)
  text = Gather(alphabet, row)
}}"""


def _prose() -> bytes:
    """The reference's plain paragraphs: no code, tables or headings."""
    paragraphs = (
        " ".join(paragraph.split())
        for topic in topics.values()
        for paragraph in topic.split("\n\n")
        if paragraph[:1].isupper() and paragraph.endswith(".")
    )
    return re.sub(r"[^A-Za-z ,.]", "", " ".join(dict.fromkeys(paragraphs))).encode()


def _train(tokens: Any, vocabulary: int) -> Any:
    network = nn.ModuleDict(
        {
            "embedding": nn.Embedding(vocabulary, _EMBEDDING),
            "cell": nn.GRU(_EMBEDDING, _HIDDEN),
            "output": nn.Linear(_HIDDEN, vocabulary),
        }
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for step in range(1, _STEPS + 1):
        starts = torch.randint(len(tokens) - _WINDOW, (_BATCH,))
        windows = tokens[torch.arange(_WINDOW + 1)[:, None] + starts]
        logits = network.output(network.cell(network.embedding(windows[:-1]))[0])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), windows[1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step}: training loss {loss.item():.3f}", flush=True)
    return network


def _export(network: Any, alphabet: Array, path: Path) -> None:
    prompt = torch.from_numpy(np.searchsorted(alphabet, list(_PROMPT.encode())))
    tensors = {
        "embedding": network.embedding.weight,
        "input_weight": network.cell.weight_ih_l0,
        "input_bias": network.cell.bias_ih_l0,
        "state_weight": network.cell.weight_hh_l0,
        "state_bias": network.cell.bias_hh_l0,
        "output_weight": network.output.weight,
        "output_bias": network.output.bias,
        "first_state": network.cell(network.embedding(prompt[:-1]))[1],
        "first_token": prompt[-1:],
        "alphabet": torch.from_numpy(alphabet),
    }
    model = onnx.parser.parse_model(_GRAPH)
    for name, tensor in tensors.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.detach().numpy(), name))
    onnx.helper.set_model_props(model, {"prompt": _PROMPT})
    onnx.save(model, path)


def main() -> None:
    torch.manual_seed(0)
    alphabet, tokens = np.unique(np.frombuffer(_prose(), np.uint8), return_inverse=True)
    network = _train(torch.from_numpy(tokens), len(alphabet))
    folder = Path(__file__).parent
    _export(network, alphabet, folder / "model.onnx")
    inputs: Arrays = {"length": np.array(400, np.int64), "temperature": np.array(0.6, np.float32)}
    save_arrays(folder / "inputs.npz", inputs)


if __name__ == "__main__":
    main()
