"""Checks against JAX itself, which the test suite does without."""
