"""Set up, then run the linter, the type checker, the tests and the tiny benchmark profile."""

import sys

from environment import project_python, run

if __name__ == "__main__":
    python = project_python("test")
    run(python, "-m", "ruff", "check", ".")
    run(python, "-m", "ruff", "format", "--check", ".")
    run(python, "-m", "mypy")
    run(python, "-m", "pytest", "tests", "-n", "auto", "-p", "no:benchmark", *sys.argv[1:])
    run(python, "-m", "pytest", "bench", "--profile=tiny", "--benchmark-quiet", "-q")
