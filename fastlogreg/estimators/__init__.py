"""The public classes, their parameters and their saved form."""
