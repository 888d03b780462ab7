"""Checks against JAX that need more packages than the test suite has, or that are timed."""
