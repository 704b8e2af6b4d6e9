"""Heads turn an encoder's features into an answer."""
