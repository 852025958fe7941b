"""Runs models that are ONNX graphs. Its modules need the optional extra `onnx`."""
