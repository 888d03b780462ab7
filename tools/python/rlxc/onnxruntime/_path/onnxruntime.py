"""Puts rlxc.onnxruntime in its own place, in a process that has this folder on its path."""

import rlxc.onnxruntime

rlxc.onnxruntime.install()
