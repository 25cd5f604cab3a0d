"""The function that solvers minimise: a link, a penalty and a source of rows."""
