"""Rows in memory, and the sums that solvers may ask of any rows."""
