"""What stands behind `rlxc.onnxruntime` and `rlxc.InferenceSession`."""
