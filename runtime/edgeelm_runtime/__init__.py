"""All of edgeelm that runs on the device. It needs neither torch nor onnx."""
