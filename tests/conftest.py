import os

# Set before any test imports ONNX Runtime, which would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
