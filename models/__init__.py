"""The bundled demo models, and the recipes that make every other model that the project uses."""

import os

# Recipes run ONNX Runtime, which would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
