"""Run the tests on other versions: python ci/versions.py oldest|newest [pytest arguments]

oldest: the lower bound of each run-time dependency. newest: the newest Python at hand.
"""

import os
import re
import sys
import tomllib
from pathlib import Path

from environment import ROOT, install, run


def newest_python():
    folders = [*os.get_exec_path(), *Path.home().glob(".pyenv/versions/*/bin")]
    found = [
        (int(match[1]), path)
        for folder in folders
        if Path(folder).name != "shims"  # pyenv lists there even versions that are not active
        for path in Path(folder).glob("python3.*")
        if (match := re.fullmatch(r"python3\.(\d+)", path.name))
    ]
    return max([*found, (sys.version_info.minor, Path(sys.executable))])


def main(which, *arguments):
    pins = []
    if which == "oldest":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        pins = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    else:
        minor, python = newest_python()
        if minor > sys.version_info.minor:
            return run(python, __file__, which, *arguments)
    python = install(f".venv-{which}", *pins, "--editable", ".[test]")
    run(python, "-m", "pytest", "-n", "auto", "-p", "no:benchmark", *arguments)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["oldest"], ["newest"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
