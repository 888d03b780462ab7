"""Checks published libraries, unchanged, on rlxc beside ONNX Runtime."""
