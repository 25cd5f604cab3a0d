"""Makes and reuses the checkout's virtual environments. Needs only the standard library."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def install(folder, *requirements):
    """Return the Python of the environment in `folder`, with these pip arguments installed."""
    environment = ROOT / folder
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True, clear=True)
    wanted = (ROOT / "pyproject.toml").read_bytes() + repr((ROOT, requirements)).encode()
    stamp = environment / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing {requirements[-1]} into {folder}", flush=True)
        pip = [python, "-m", "pip", "install", "--quiet", *requirements]
        subprocess.run(pip, cwd=ROOT, check=True)
        stamp.touch()
    return python


def project_python(*extras):
    """The Python of an environment that holds this checkout and the given extras."""
    return install(".venv", "--editable", f".[{','.join(extras)}]" if extras else ".")


def run(*command, cwd=ROOT):
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.run(command, cwd=cwd, check=False).returncode:
        sys.exit(status)


def use_best_blas_kernels():
    """These variables hold OpenBLAS to older kernels, which would be unfair to the peers."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
