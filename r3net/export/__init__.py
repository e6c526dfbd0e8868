"""A trained model as ONNX graphs: writing them, checking them, and running them without torch."""
