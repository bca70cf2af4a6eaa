//! Networks: ONNX import, built-in networks, fusion into tasks, and families.
