"""Set up, run the benchmarks and save the run under .benchmarks/.

python ci/bench.py [quick|full|tiny|sweep|growth] [pytest arguments]
python ci/bench.py --data FILE [--target COLUMN] [--read-options JSON]
python ci/bench.py report [saved runs] [--page FILE]
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from environment import ROOT, install, project_python, pythons, run, use_best_blas_kernels

COMMANDS = ("quick", "full", "tiny", "sweep", "growth", "report")
# Snap ML and adelie have no build for our Python, and intelex fails beside scikit-learn 1.10.
OWN_ENVIRONMENTS = {
    "adelie": ["adelie"],
    "snapml": ["snapml"],
    "intelex": ["packaging", "scikit-learn<1.10", "scikit-learn-intelex"],
}
OLDER_PYTHONS = 11, 12


def install_peers():
    """A peer with no build for this machine is left out, and the run reports it as skipped."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    older = [path for minor, path in sorted(pythons().items()) if minor in OLDER_PYTHONS]
    extras = project["optional-dependencies"]
    for name in [*extras["peers"], *extras["embeddings"], *OWN_ENVIRONMENTS]:
        variable = f"FASTLOGREG_{name.upper()}_PYTHON"
        try:
            if name not in OWN_ENVIRONMENTS:
                install(".venv", name)
            elif older and not os.environ.get(variable):
                python = install(f".venv-{name}", *OWN_ENVIRONMENTS[name], base=older[-1])
                os.environ[variable] = str(python)
        except subprocess.CalledProcessError:
            print(f"Could not install {name}; going on without it.")


def main(arguments):
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "quick"
    python = project_python("bench")
    use_best_blas_kernels()
    os.environ["PYTHONPATH"] = str(ROOT)
    here = Path.cwd()  # paths among the arguments are relative to the caller
    if command == "report":
        run(python, "-m", "bench.report", *arguments, cwd=here)
        return
    if command in ("full", "growth"):
        install_peers()
    saving = ["--benchmark-autosave", f"--benchmark-storage={ROOT / '.benchmarks'}"]
    options = [f"--profile={command}", "--benchmark-columns=median,iqr,rounds", *saving]
    run(python, "-m", "pytest", ROOT / "bench", *options, *arguments, cwd=here)


if __name__ == "__main__":
    main(sys.argv[1:])
