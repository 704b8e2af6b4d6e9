"""Many fits at once: the one mechanism behind sweeps, experiments and benchmarks."""
