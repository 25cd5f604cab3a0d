"""Methods that step on a few rows at a time."""
