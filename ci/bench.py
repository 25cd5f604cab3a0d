"""Set up, run the benchmarks and save the run under .benchmarks/.

python ci/bench.py [quick|full|tiny|sweep] [pytest arguments]
python ci/bench.py --data FILE [--target COLUMN] [--read-options JSON]
python ci/bench.py report [saved runs] [--page FILE]
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from environment import ROOT, install, project_python, run, use_best_blas_kernels

COMMANDS = ("quick", "full", "tiny", "sweep", "report")


def install_peers():
    """A peer with no build for this machine is left out, and the run reports it as skipped."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for peer in [*project["optional-dependencies"]["peers"], "adelie"]:
        try:
            if peer != "adelie":
                install(".venv", peer)
            elif not os.environ.get("FASTLOGREG_ADELIE_PYTHON"):  # it pins NumPy 1
                os.environ["FASTLOGREG_ADELIE_PYTHON"] = str(install(".venv-adelie", peer))
        except subprocess.CalledProcessError:
            print(f"Could not install {peer}; going on without it.")


def main(arguments):
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "quick"
    python = project_python("bench")
    use_best_blas_kernels()
    os.environ["PYTHONPATH"] = str(ROOT)
    here = Path.cwd()  # paths among the arguments are relative to the caller
    if command == "report":
        run(python, "-m", "bench.report", *arguments, cwd=here)
        return
    if command == "full":
        install_peers()
    saving = ["--benchmark-autosave", f"--benchmark-storage={ROOT / '.benchmarks'}"]
    options = [f"--profile={command}", "--benchmark-columns=median,iqr,rounds", *saving]
    run(python, "-m", "pytest", ROOT / "bench", *options, *arguments, cwd=here)


if __name__ == "__main__":
    main(sys.argv[1:])
