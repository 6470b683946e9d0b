"""Synthetic inputs, reference implementations and peers that the benchmarks run."""
