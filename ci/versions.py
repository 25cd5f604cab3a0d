"""Run the tests on other versions: python ci/versions.py oldest|newest [pytest arguments]

oldest: the lower bound of each run-time dependency. newest: the newest Python at hand.
"""

import sys
import tomllib

from environment import ROOT, install, pythons, run


def main(which, *arguments):
    pins = []
    if which == "oldest":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        pins = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    else:
        minor, python = max(pythons().items())
        if minor > sys.version_info.minor:
            return run(python, __file__, which, *arguments)
    python = install(f".venv-{which}", *pins, "--editable", ".[test]")
    run(python, "-m", "pytest", "-n", "auto", "-p", "no:benchmark", *arguments)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["oldest"], ["newest"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
