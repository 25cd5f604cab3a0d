"""From what users bring to a checked and named problem."""
