"""The entry to `rlxc.jit`, which imports JAX when it is called."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

from rlxc._options import CompileOptions, checked

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from rlxc._jax.jitted import Jitted


class JitOptions(CompileOptions, total=False):
    static_argnums: int | Sequence[int]
    static_argnames: str | Iterable[str]
    donate_argnums: int | Sequence[int]
    donate_argnames: str | Iterable[str]
    polymorphic_shapes: str | Sequence[Any]
    polymorphic_constraints: Sequence[str]


@overload
def jit(function: Callable[..., Any], /, **options: Unpack[JitOptions]) -> Jitted: ...
@overload
def jit(**options: Unpack[JitOptions]) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """As `jax.jit`, but each signature becomes a plan, and the results are NumPy arrays.

    `polymorphic_shapes` has an entry such as "batch, ..." or None for each positional argument, so
    that one plan serves every size. The options of `compile` are taken too. `.save(path, *args)`
    of the result writes the plan for such arguments.
    """
    from rlxc._jax.jitted import Jitted

    given = checked(options, JitOptions.__annotations__)
    if function is None:
        return functools.partial(Jitted, options=given)
    return Jitted(function, given)
