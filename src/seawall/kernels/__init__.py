"""What Numba kernels are made of: how they are compiled, hashes, and reading many bytes at a step."""
