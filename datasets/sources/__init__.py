"""One module a source. See `clinzoo.datasets.registry`."""
