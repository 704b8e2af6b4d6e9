"""Metrics and calibration, as pure functions of arrays."""
