"""From a trained detector to a verified ONNX file or TensorRT engine."""
