"""Each recipe writes an ONNX model to the path that it is given and returns sets of inputs."""
