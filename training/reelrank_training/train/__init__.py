"""Training loops, calibration and the blend."""
