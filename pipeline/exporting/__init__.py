"""Turn a stored model, with its preprocessing, into one ONNX graph."""
