"""All that needs JAX. It is imported only once JAX is asked for, and a plan needs none of it."""

try:
    import jax as _jax  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name not in ("jax", "jaxlib"):
        raise
    raise ImportError(
        'rlxc.jit and StableHLO bytecode need JAX\n  install it: pip install "jax>=0.10"'
    ) from None
