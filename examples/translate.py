"""Translates English with T5: the texts given, or else each line of standard input.

pip install tokenizers
optimum-cli export onnx --model google-t5/t5-small t5-small/
python examples/translate.py t5-small/ "The ferry left the harbour." --to French
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer

import rlxc


def translate(options: argparse.Namespace) -> None:
    tokenizer = Tokenizer.from_buffer((options.folder / "tokenizer.json").read_bytes())
    tokenizer.no_truncation()
    model = rlxc.compile(options.folder, generate=True, weights=options.weights)
    for text in options.texts or sys.stdin:
        if not text.strip():
            print()
            continue
        source = tokenizer.encode(f"translate English to {options.to}: {text.strip()}").ids
        request = {
            "input_ids": [source],
            "num_beams": options.beams,
            # Room for any translation, and an end for a model that starts to repeat itself.
            "max_new_tokens": 4 * len(source),
        }
        print(tokenizer.decode(model.run(request)["tokens"][0].tolist()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("texts", nargs="*")
    parser.add_argument("--to", choices=["German", "French", "Romanian"], default="German")
    parser.add_argument("--beams", type=int, default=4, help="1 is greedy")
    parser.add_argument("--weights", default="f32", help="f32, f16, int8 or int4")
    try:
        translate(parser.parse_intermixed_args())
    except (rlxc.Error, OSError, ValueError) as error:
        sys.exit(f"translate.py: {error}")
