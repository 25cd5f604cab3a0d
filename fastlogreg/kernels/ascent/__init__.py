"""Epochs of dual ascent. `solvers/stochastic/dual.py` describes the method."""
