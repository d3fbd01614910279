"""From torch modules to one checked ONNX file."""
