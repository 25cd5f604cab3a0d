"""Compilation, vectors and threads: the only code that uses Numba's internals."""
