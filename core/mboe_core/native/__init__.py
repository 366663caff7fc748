"""What mboe's numba kernels share: how they are compiled, and helpers for strings, hashes, spans and Arrow."""
