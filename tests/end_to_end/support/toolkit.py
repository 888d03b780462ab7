"""The CUDA Toolkit's programs, for tests that build kernels of their own."""

import shutil

import pytest


def toolkit_program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path
