"""Measures the figures of docs/performance.md, and writes them there and into the README."""
