"""Keeps `clinzoo.datasets.progress` importable for programs written against release 0.1."""

from clinzoo.runtime.progress import log

__all__ = ["log"]
