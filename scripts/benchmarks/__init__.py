"""What scripts/benchmark.py runs: the manual's figures, and the sources' experiments."""
