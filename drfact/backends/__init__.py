"""The libraries that run tensors: Keras, TensorFlow and ONNX Runtime, and the choice of device."""
