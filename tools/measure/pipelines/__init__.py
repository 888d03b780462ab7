"""Tabular and text pipelines beside ONNX Runtime and their own predictors."""
