"""Rewords the compiler's and the runtime's messages, which name flags, for Python's callers."""

import re
from collections.abc import Collection

from rlxc._options import LISTS, MAPPINGS, SWITCHES, VALUES

_KEYWORDS = {
    **{flag: name for name, flag in (VALUES | LISTS).items()},
    **{flag: name for name, (flag, _) in MAPPINGS.items()},
    "--const": "constants",
    "--cuda-arch": "cuda_arch",
    "--plugin": "plugins",
}
_SWITCHED = {flag: f"{name}={given_when}" for name, (flag, given_when) in SWITCHES.items()}
_FLAG = "|".join(map(re.escape, [*_KEYWORDS, *_SWITCHED]))
# What follows a flag is its value, and not the sentence going on, where it has one of these forms.
_VALUE = r"""[^\s=\0]+=[^\s\0]*[^\s,:\0] | [^\s=\0-][^\s=\0]*(?=:[ ]|$) | (?:sm_)?\d+\b
    | (?:cpu|cuda|host|device|native|onednn|(?:fp|tf|bf|f)(?:16|32)|int[48])\b"""
_MENTION = re.compile(
    rf"(?<![^\s(])(?P<flag>{_FLAG})(?![\w/-]|\.\w)(?P<gap>[ ](?P<value>{_VALUE}))?",
    re.MULTILINE | re.VERBOSE,
)
# The user's own names stand in quotes, and stay as they are.
_QUOTED = re.compile(r'("[^"\n]*")')
_NEIGHBOURS = re.compile(r"(\w+=\{)(.*?)\} \1")


def _literal(text: str) -> str:
    return text if text.isdecimal() or text == "..." else f'"{text}"'


def _entry(keyword: str, text: str) -> str:
    if keyword == "constants":
        return "array"
    if keyword == "shapes" and text != "...":
        return f"[{', '.join(map(_literal, text.split('x')))}]"
    return text if keyword == "dims" else _literal(text)


def _argument(keyword: str, value: str | None) -> str:
    if value is None:
        return f"{keyword}="
    if keyword in MAPPINGS or keyword == "constants":
        key, has_entry, entry = value.rpartition("=")
        if not has_entry:
            return f"{keyword}[{_literal(value)}]"
        return f"{keyword}={{{_literal(key)}: {_entry(keyword, entry)}}}"
    return f"{keyword}={_literal(value)}" if keyword in VALUES else f"{keyword}=[{_literal(value)}]"


def in_keywords(message: str, kept: Collection[str] = ()) -> str:
    """The flags of `kept` stay, since the caller wrote them as flags."""

    def reworded(mention: re.Match[str]) -> str:
        flag = mention["flag"]
        if flag in kept:
            return mention[0]
        if flag in _SWITCHED:
            return _SWITCHED[flag] + (mention["gap"] or "")
        if mention.string.startswith(":", mention.end("flag")):
            return _KEYWORDS[flag]
        return _argument(_KEYWORDS[flag], mention["value"])

    names = _QUOTED.findall(message)
    text = _MENTION.sub(reworded, _QUOTED.sub("\0", message))
    while (merged := _NEIGHBOURS.sub(r"\1\2, ", text)) != text:
        text = merged
    return re.sub("\0", lambda _: names.pop(0), text)
