"""What an ONNX file has beyond a converted Keras model. It needs the package `onnx`."""
