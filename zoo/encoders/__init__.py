"""Encoders turn a case's raw inputs into features."""
