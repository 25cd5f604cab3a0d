"""From what users bring to sources of sums over rows. Nothing here knows of optimisation."""
