"""The tests. As a regular package, they win over one of this name that tf2onnx installs."""
