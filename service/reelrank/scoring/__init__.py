"""onnxruntime sessions and retrieval."""
