"""Continues a text with a plan from `rlxc --generate`, and prints it as it is drawn.

pip install tokenizers
python examples/generate.py lm.plan openai-community/gpt2 "The ferry left the harbour"
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import rlxc

END_TOKENS = ("<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "</s>", "<eos>")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plan", type=Path)
    parser.add_argument("tokenizer", help="a tokenizer.json, or a model's name on huggingface.co")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=128, help="the most tokens to draw")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 is greedy")
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--repetition-penalty", type=float, default=1.0)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--threads", type=int, default=0, help="0 is one for each core")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    is_file = Path(options.tokenizer).is_file()
    tokenizer = (Tokenizer.from_file if is_file else Tokenizer.from_pretrained)(options.tokenizer)
    ends = [tokenizer.token_to_id(token) for token in END_TOKENS]
    prompt = tokenizer.encode(options.prompt).ids
    # A token may be only part of a character, and its spacing depends on what came before.
    decoder = DecodeStream(skip_special_tokens=True)

    def show(token: int) -> None:
        print(decoder.step(tokenizer, token) or "", end="", flush=True)

    request = {
        "input_ids": [prompt],
        "max_new_tokens": options.tokens,
        "temperature": options.temperature,
        "top_k": options.top_k,
        "top_p": options.top_p,
        "repetition_penalty": options.repetition_penalty,
        "eos_token_ids": [token for token in ends if token is not None],
    }
    try:
        model = rlxc.load(options.plan, threads=options.threads, seed=options.seed)
        for token in prompt:
            show(token)
        for tokens in model.stream(request):
            show(int(tokens[0]))
    except (rlxc.Error, OSError) as error:
        print(f"\ngenerate.py: {error}", file=sys.stderr)
        return 1
    print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
