"""Rows on an NVIDIA GPU. CuPy holds the arrays, and numba-cuda compiles the kernels."""
