"""A model in a form that the compiler reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rlxc._model import Model
from rlxc._options import compiler_flags

_SIGNATURE_FLAGS = ("--const", "--generate", "--grad", "--output", "--state")


def changes_signature(options: Mapping[str, Any]) -> bool:
    """Whether a plan compiled so has other inputs or outputs than its source."""
    return bool(options.get("constants")) or any(
        flag.startswith(_SIGNATURE_FLAGS) for flag in compiler_flags(options)
    )


@dataclass(frozen=True)
class Program:
    model: object
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Inputs that the framework added, and that no caller should see."""
    new_model: Callable[..., Model] = Model
    """Stands for Model where the signature is the source's own."""
    files: tuple[Any, ...] = ()
    """Those that `model` was made from."""
