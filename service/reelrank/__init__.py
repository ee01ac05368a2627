"""Serve recommendations. The public surface is the commands and the routes, not these modules."""

import os

# onnxruntime reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
