"""What `tools/dev` does. It runs on the system's Python, with the standard library alone."""
