"""What is timed on a GPU. Weights are seeded, since that machine may have no network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.cache import Arrays
from models.recipes import graphs
from models.recipes.exporters import export_torch


@dataclass
class Workload:
    """`function` takes the inputs in order, and gives the model's first output."""

    inputs: dict[str, Any]
    function: Any = None
    precisions: list[str] = field(default_factory=lambda: ["fp32"])
    checks: bool = True  # False where the answer is random.
    moved_bytes: int = 0  # The least traffic, of a workload that memory limits.


def _tensors(arrays: Arrays) -> dict[str, Any]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _network(module: Any, path: Path, inputs: Arrays, **options: Any) -> Workload:
    if not path.exists():
        export_torch(module, path, inputs, ["output"], **options)
    return Workload(_tensors(inputs), module.eval(), ["fp16", "bf16", "tf32", "fp32"])


def _image() -> Arrays:
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def _tokens(length: int) -> Arrays:
    return {"input_ids": np.random.default_rng(0).integers(1000, 20000, (1, length))}


class _Transformer(torch.nn.Module):  # type: ignore[misc]
    """A model of `transformers`, with a mask of four axes, which tracing can follow."""

    def __init__(self, model: Any, is_causal: bool) -> None:
        super().__init__()
        self.model = model
        self.is_causal = is_causal

    def forward(self, input_ids: Any) -> Any:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        if self.is_causal:
            hidden = (positions[None, :] > positions[:, None])[None, None]
        else:
            hidden = (input_ids == 0)[:, None, None, :]
        mask = torch.where(hidden, -1e4, 0.0).to(self.model.dtype)
        return self.model(input_ids, attention_mask=mask, use_cache=False)[0]


def resnet50(path: Path) -> Workload:
    import torchvision

    module = torchvision.models.resnet50()
    # With real statistics, activations keep a size that half types can hold.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            torch.nn.init.uniform_(layer.bias, 0.2, 0.8)
    with torch.no_grad():
        module(torch.randn(2, 3, 224, 224))
    return _network(module, path, _image())


def vit_b_16(path: Path) -> Workload:
    import torchvision

    torch.backends.mha.set_fastpath_enabled(False)  # It has no ONNX form.
    module = torchvision.models.vit_b_16()
    torch.nn.init.normal_(module.heads.head.weight, std=0.05)
    return _network(module, path, _image())


def bert_base(path: Path) -> Workload:
    from transformers import BertConfig, BertModel

    module = _Transformer(BertModel(BertConfig(), add_pooling_layer=False), is_causal=False)
    return _network(module, path, _tokens(128))


def gpt2_prefill(path: Path) -> Workload:
    from transformers import GPT2Config, GPT2LMHeadModel

    module = _Transformer(GPT2LMHeadModel(GPT2Config()), is_causal=True)
    axes = {"input_ids": {0: "batch", 1: "sequence"}}
    return _network(module, path, _tokens(64), dynamic_axes=axes)


def _loop(recipe: Callable[[Path], list[Arrays]]) -> Callable[[Path], Workload]:
    return lambda path: Workload(_tensors(recipe(path)[0]))


def _operator(
    graph: str, shape: tuple[int, int], function: Any, passes: int = 0, checks: bool = True
) -> Callable[[Path], Workload]:
    def make(path: Path) -> Workload:
        import onnx.parser

        header = '<ir_version: 8, opset_import: ["" : 17, "ai.rlx" : 1]>'
        text = f"{header} g (float[{shape[0]},{shape[1]}] x) => {graph}"
        onnx.save(onnx.parser.parse_model(text), path)
        x = torch.randn(shape, device="cuda")
        return Workload({"x": x}, function, checks=checks, moved_bytes=passes * x.nbytes)

    return make


def _sample(logits: Any) -> Any:
    values, tokens = logits.topk(50)
    probabilities = values.softmax(-1)
    kept = probabilities * (probabilities.cumsum(-1) - probabilities < 0.9)
    # As torch.multinomial draws, less its checks, which a graph can't hold.
    return tokens.gather(-1, (kept / torch.empty_like(kept).exponential_()).argmax(-1, True))


_LOGITS = (8, 151936)
_SQUARE = (16384, 16384)
NETWORKS = [resnet50, bert_base, vit_b_16, gpt2_prefill]
WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    **{
        loop.__name__: _loop(loop)
        for loop in (graphs.scan_linear, graphs.scan_rnn, graphs.while_decay)
    },
    "topk": _operator(
        "(float[8,50] y, int64[8,50] at) <int64[1] k = {50}> { y, at = TopK(x, k) }",
        _LOGITS,
        lambda x: x.topk(50)[0],
    ),
    "sample": _operator(
        "(int64[8] y) { y = ai.rlx.Sample <top_k = 50, top_p = 0.9> (x) }",
        _LOGITS,
        _sample,
        checks=False,
    ),
    "softmax_rows": _operator(
        "(float[] y) { y = Softmax <axis = 1> (x) }", _SQUARE, lambda x: x.softmax(1), 2
    ),
    "softmax_columns": _operator(
        "(float[] y) { y = Softmax <axis = 0> (x) }", _SQUARE, lambda x: x.softmax(0), 2
    ),
    "cumsum": _operator(
        "(float[] y) <int64 a = {1}> { y = CumSum(x, a) }", _SQUARE, lambda x: x.cumsum(1), 2
    ),
    "sum": _operator(
        "(float[] y) <int64[1] a = {1}> { y = ReduceSum(x, a) }",
        _SQUARE,
        lambda x: x.sum(1, True),
        1,
    ),
    **{network.__name__: network for network in NETWORKS},
}
