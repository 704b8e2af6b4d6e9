"""Keeps `clinzoo.datasets.errors` importable for programs written against release 0.1."""

from clinzoo.runtime.errors import InputError, flag

__all__ = ["InputError", "flag"]
