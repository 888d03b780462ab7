"""A chat in the terminal. The session keeps its cache, so a turn reads only what is new.

pip install jinja2 tokenizers
optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm2/
python examples/chat.py smollm2/
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import rlxc


def refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def chat_template(folder: Path) -> Template:
    """It is a program that came with the model, so it runs in a sandbox."""
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    file = folder / "chat_template.jinja"
    source = file.read_text("utf-8-sig") if file.exists() else settings.get("chat_template")
    if isinstance(source, list):
        source = {entry["name"]: entry["template"] for entry in source}.get("default")
    if not source:
        refuse(f"{folder} has no chat template; export a model that was tuned for chat")
    names = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and token
    }
    names |= {"raise_exception": refuse, "strftime_now": time.strftime}
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return sandbox.from_string(source, names)


def chat(options: argparse.Namespace) -> None:
    template = chat_template(options.folder)
    tokenizer = Tokenizer.from_buffer((options.folder / "tokenizer.json").read_bytes())
    tokenizer.no_truncation()
    model = rlxc.compile(options.folder, generate=True, weights=options.weights)
    request = {"max_new_tokens": options.tokens}
    if options.temperature is not None:
        request["temperature"] = options.temperature
    messages = [{"role": "system", "content": options.system}] if options.system else []
    while True:
        messages.append({"role": "user", "content": input("> ")})
        history = template.render(messages=messages, add_generation_prompt=True)
        prompt = tokenizer.encode(history, add_special_tokens=False).ids
        # A token may be only part of a character, and its spacing depends on what came before.
        decoder = DecodeStream(skip_special_tokens=True)
        reply = ""
        for tokens in model.stream(request | {"input_ids": [prompt]}):
            piece = decoder.step(tokenizer, int(tokens[0])) or ""
            print(piece, end="", flush=True)
            reply += piece
        print()
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--system", help="in place of the model's own system message")
    parser.add_argument("--tokens", type=int, default=512, help="the most in a reply")
    parser.add_argument("--temperature", type=float, help="in place of the model's; 0 is greedy")
    parser.add_argument("--weights", default="f32", help="f32, f16, int8 or int4")
    try:
        chat(parser.parse_args())
    except (EOFError, KeyboardInterrupt):
        print()
    except (rlxc.Error, OSError, TemplateError, ValueError) as error:
        sys.exit(f"chat.py: {error}")
