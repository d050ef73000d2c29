"""Run one model over an index: on ONNX Runtime for the CPU, or compiled by XLA for a GPU."""
