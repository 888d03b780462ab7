"""Where ONNX Runtime's callers find its exception classes."""

from rlxc.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
