"""The keyword options of `compile` and `load`, and the compiler's flags that they stand for."""

import difflib
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

StrPath: TypeAlias = str | PathLike[str]


class LoadOptions(TypedDict, total=False):
    threads: int
    seed: int | None
    verify_weights: bool
    timeout: float | None
    device: int
    cuda_stream: object
    functions: Mapping[str, Callable[..., Any]]
    plugins: Sequence[StrPath]
    native_code: bool | None


class CompileOptions(LoadOptions, total=False):
    cache: bool | StrPath
    target: Literal["cpu", "cuda"]
    dims: Mapping[str, int | tuple[int, int]]
    shapes: Mapping[str, Sequence[int | str]]
    constants: Mapping[str, ArrayLike | StrPath] | StrPath
    outputs: Sequence[str]
    keep_inputs: Sequence[str]
    state: Mapping[str, str]
    custom_calls: Mapping[str, str]
    generate: bool
    max_length: int
    weights: Literal["f32", "f16", "int8", "int4"]
    grad: str
    wrt: Sequence[str]
    checkpoints: int
    optimize: bool
    unroll: int
    winograd: bool
    no_native_code: bool
    kernels: Literal["native", "onednn"]
    precision: Literal["fp32", "tf32", "fp16", "bf16"]
    cuda_arch: Sequence[str]
    scan_on: Literal["auto", "host", "device"]
    skip_passes: Sequence[str]
    print_ir: bool
    print_ir_after: Sequence[str]
    verify_ir: bool
    timings: bool
    flags: Sequence[str]


def _bounds_text(bounds: Any) -> str:
    if isinstance(bounds, tuple | list):
        return "..".join(map(str, bounds))
    return str(bounds)


def _shape_text(shape: Any) -> str:
    if isinstance(shape, str):
        return shape
    entries = (entry if isinstance(entry, str) else str(operator.index(entry)) for entry in shape)
    return f"[{','.join(entries)}]"


def listed(values: Any) -> list[Any]:
    """A lone name or path stands for a list of one."""
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


VALUES = {
    "target": "--target",
    "max_length": "--max-length",
    "weights": "--weights",
    "grad": "--grad",
    "checkpoints": "--checkpoints",
    "unroll": "--unroll",
    "kernels": "--kernels",
    "precision": "--precision",
    "scan_on": "--scan-on",
}
LISTS = {
    "outputs": "--output",
    "keep_inputs": "--keep-input",
    "wrt": "--wrt",
    "skip_passes": "--skip-pass",
    "print_ir_after": "--print-ir-after",
}
MAPPINGS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "dims": ("--dim", _bounds_text),
    "shapes": ("--shape", _shape_text),
    "state": ("--state", str),
    "custom_calls": ("--custom-call", str),
}
# Each flag is given where its option has this value.
SWITCHES = {
    "generate": ("--generate", True),
    "optimize": ("-O0", False),
    "winograd": ("--no-winograd", False),
    "no_native_code": ("--no-native-code", True),
    "print_ir": ("--print-ir", True),
    "verify_ir": ("--verify-ir", True),
    "timings": ("--timings", True),
}


def checked(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The options that aren't None."""
    for name in options:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            advice = f'did you mean "{near[0]}"?' if near else f"there are: {', '.join(known)}"
            raise TypeError(f'there is no option "{name}"; {advice}')
    return {name: value for name, value in options.items() if value is not None}


def compiler_flags(options: Mapping[str, Any]) -> list[str]:
    """All but `--const`, which needs files. The order of the keywords makes no difference."""
    flags = []
    for name, value in sorted(options.items()):
        if name in VALUES:
            flags.append(f"{VALUES[name]}={value}")
        elif name in LISTS:
            flags += [f"{LISTS[name]}={entry}" for entry in listed(value)]
        elif name in MAPPINGS:
            if not isinstance(value, Mapping):
                raise TypeError(f'the option "{name}" must be a mapping, not {value!r}')
            flag, text_of = MAPPINGS[name]
            flags += [f"{flag}={key}={text_of(entry)}" for key, entry in value.items()]
        elif name in SWITCHES:
            flag, given_when = SWITCHES[name]
            flags += [flag] if bool(value) == given_when else []
        elif name == "cuda_arch":
            flags.append(f"--cuda-arch={','.join(map(str, listed(value)))}")
    return flags + [str(flag) for flag in listed(options.get("flags", ()))]
