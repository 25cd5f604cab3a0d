"""Whole jobs on a problem that has been read: a fit, a path, a search or a stream."""
