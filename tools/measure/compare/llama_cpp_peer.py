"""llama.cpp on a Llama model from the hub, given the same tokens as rlx."""

import ctypes
import logging
import sys
from pathlib import Path
from typing import Any

from models.cache import Array
from tools.project.setup import environment


def _library() -> Any:
    """Building it takes some minutes, once."""
    pins = Path(__file__).with_name("llama_cpp_requirements.txt")
    folder = str(environment.ensure_package_folder("llama-cpp", pins))
    if folder not in sys.path:
        sys.path.append(folder)
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    return llama_cpp


def version() -> str:
    """With the vector instructions that it was built for."""
    library = _library()
    features = library.llama_print_system_info().decode()
    found = [name for name in ("AVX512", "AVX2", "NEON") if f" {name} = 1" in features]
    if not found:
        raise environment.SetupError(f"llama.cpp was built without vector kernels: {features}")
    return f"llama-cpp-python {library.__version__} ({found[0]})"


def _interleaved(projection: Array, heads: int) -> Array:
    """llama.cpp rotates neighbouring channels of a head, where transformers pairs its halves."""
    halves = projection.reshape(heads, 2, -1, projection.shape[1])
    return halves.swapaxes(1, 2).reshape(projection.shape)


def _write_floats(name: str, path: Path) -> None:
    """Without a vocabulary, since the callers bring tokens."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for key, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        if heads := rotated.get(key.split(".")[-2]):
            weights = _interleaved(weights, heads)
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(name: str, kinds: list[str], folder: Path) -> dict[str, Path]:
    """A file for each kind, such as Q8_0, from llama.cpp's own quantizer."""
    library = _library()
    floats = folder / "f32.gguf"
    _write_floats(name, floats)
    files = {kind: folder / f"{kind}.gguf" for kind in kinds}
    for kind, path in files.items():
        settings = library.llama_model_quantize_default_params()
        settings.ftype = getattr(library, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if library.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(settings)) != 0:
            raise environment.SetupError(f"llama.cpp could not quantize {name} to {kind}")
    floats.unlink()
    return files


class LlamaCpp:
    def __init__(self, path: Path, threads: int, context: int, every_logit: bool = False) -> None:
        self._model = _library().Llama(
            str(path),
            n_ctx=context,
            n_threads=threads,
            n_threads_batch=threads,
            logits_all=every_logit,
            flash_attn=True,  # As in llama.cpp's own programs.
            verbose=False,
        )

    def weight_bytes(self) -> int:
        return int(_library().llama_model_size(self._model.model))

    def read(self, tokens: list[int]) -> None:
        """From an empty cache."""
        self._model.reset()
        self._model.eval(tokens)

    def logits(self, tokens: list[int]) -> Array:
        """Needs `every_logit`."""
        self.read(tokens)
        scores: Array = self._model.scores[: len(tokens)].copy()
        return scores
