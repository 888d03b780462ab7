"""Array programs in JAX, timed as plans beside XLA."""
