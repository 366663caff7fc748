"""The ground that the numba kernels stand on."""
