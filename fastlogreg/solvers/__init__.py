"""Optimisation in plain Python, on coefficient-sized float64 arrays."""
