"""Makes and reuses the checkout's virtual environments. Needs only the standard library."""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def pythons():
    """The interpreters at hand, by their minor version."""
    folders = [*os.get_exec_path(), *Path.home().glob(".pyenv/versions/*/bin")]
    found = {
        int(match[1]): path
        for folder in folders
        if Path(folder).name != "shims"  # pyenv lists there even versions that are not active
        for path in Path(folder).glob("python3.*")
        if (match := re.fullmatch(r"python3\.(\d+)", path.name))
    }
    return found | {sys.version_info.minor: Path(sys.executable)}


def install(folder, *requirements, base=sys.executable):
    """Return the Python of the environment in `folder`, with these pip arguments installed."""
    environment = ROOT / folder
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([base, "-m", "venv", "--clear", environment], check=True)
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
